import java.util.TreeMap;
import java.util.regex.Pattern;

/** Has much of the class library compiled. */
public class Many {
  public static void main(String[] arguments) {
    TreeMap<String, Integer> counts = new TreeMap<>();
    for (int index = 0; index < 1500; ++index) {
      for (String word : Pattern.compile("[ ,]+").split(String.format("%d, %x", index, index % 7))) {
        counts.merge(word, 1, Integer::sum);
      }
    }
    System.out.println(counts.size());
  }
}
