using System;
using System.Linq;

class Hot {
  static int Fib(int n) { return n < 2 ? n : Fib(n - 1) + Fib(n - 2); }

  static void Main() {
    var sorted = Enumerable.Range(0, 20000).Select(i => i * 7919 % 10007).OrderBy(i => i);
    Console.WriteLine("{0} {1}", Fib(27), sorted.Distinct().Count());
  }
}
