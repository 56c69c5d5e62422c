(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
(display (fib 25))
(display (call/cc (lambda (k) (for-each (lambda (x) (if (> x 5000) (k x))) (iota 9000)))))
(newline)
