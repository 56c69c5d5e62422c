# Forty compiled functions, each with a frame.
for index in 1:40
    name = Symbol("work", index)
    @eval @noinline $name(n) = n < 2 ? $index : $name(n - 1) + $name(n - 2)
    @eval $name(3)
end
