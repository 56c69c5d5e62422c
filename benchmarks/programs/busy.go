// Goroutines whose stacks grow and move, with channels, timers, panics and collections.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"sync"
	"time"
)

func depth(n int) int {
	var pad [16]int
	if n == 0 {
		return 0
	}
	pad[n%16] = n
	return depth(n-1) + pad[n%16]
}

func recovered(values []int) (n int) {
	defer func() {
		if recover() != nil {
			n = 1
		}
	}()
	return values[len(values)]
}

func work(results chan<- int, group *sync.WaitGroup) {
	defer group.Done()
	words := map[string]int{}
	var names []string
	for i := 0; i < 3000; i++ {
		names = append(names, fmt.Sprint("word", i*7919%1000))
		words[names[i]]++
	}
	sort.Strings(names)
	time.Sleep(time.Millisecond)
	results <- depth(2000) + len(words) + recovered(nil)
}

func main() {
	results := make(chan int, 8)
	var group sync.WaitGroup
	for i := 0; i < cap(results); i++ {
		group.Add(1)
		go work(results, &group)
	}
	group.Wait()
	runtime.GC()
	fmt.Println(<-results)
}
