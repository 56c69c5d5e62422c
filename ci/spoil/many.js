// A hundred optimised functions, each with a frame.
const functions = [];
for (let index = 0; index < 100; ++index) {
  const work = new Function(`return function work${index}(n) { return n === 0 ? ${index} : 1 + work${index}(n - 1); }`)();
  %PrepareFunctionForOptimization(work);
  work(3);
  %OptimizeFunctionOnNextCall(work);
  work(3);
  functions.push(work);
}
