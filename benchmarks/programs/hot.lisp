(defun fib (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
(print (list (fib 27) (length (sort (loop for i below 20000 collect (mod (* i 7919) 10007)) #'<))))
