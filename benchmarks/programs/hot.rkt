#lang racket/base
(define (fib n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
(displayln (list (fib 27) (length (sort (build-list 20000 (lambda (i) (modulo (* i 7919) 10007))) <))))
