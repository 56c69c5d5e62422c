public class Hot {
  static long sum(int depth) {
    return depth == 0 ? 1 : sum(depth - 1) + sum(depth - 1);
  }

  public static void main(String[] arguments) {
    System.out.println(sum(17));
  }
}
