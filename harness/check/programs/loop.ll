; Two functions with frames, for lli.
@format = private constant [5 x i8] c"%ld\0A\00"

declare i32 @printf(ptr, ...)

define i64 @fibonacci(i64 %n) uwtable {
  %small = icmp slt i64 %n, 2
  br i1 %small, label %done, label %recurse
recurse:
  %one = sub i64 %n, 1
  %two = sub i64 %n, 2
  %first = call i64 @fibonacci(i64 %one)
  %second = call i64 @fibonacci(i64 %two)
  %sum = add i64 %first, %second
  ret i64 %sum
done:
  ret i64 %n
}

define i32 @main() uwtable {
  %value = call i64 @fibonacci(i64 6)
  call i32 (ptr, ...) @printf(ptr @format, i64 %value)
  ret i32 0
}
