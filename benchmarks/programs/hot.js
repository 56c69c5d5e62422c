// The last call passes more arguments than the function takes, so it leaves by its slow epilogue.
function depth(n) { return n === 0 ? 0 : 1 + depth(n - 1); }
%PrepareFunctionForOptimization(depth);
depth(5);
%OptimizeFunctionOnNextCall(depth);
console.log(depth(5), depth(5, 1, 2, 3));
