<?php
function triangle(int $n): int {
    $sum = 0;
    for ($i = 1; $i <= $n; $i++) {
        $sum += strlen((string) $i) * $i;
    }
    return $sum;
}
echo triangle(20), "\n";
