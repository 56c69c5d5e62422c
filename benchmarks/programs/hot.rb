def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
puts fib(27), (0...20000).map { |i| i * 7919 % 10007 }.sort_by { |i| -i }.uniq.size
