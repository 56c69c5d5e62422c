// For the shells of SpiderMonkey and JavaScriptCore.
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
const items = Array.from({length: 20000}, (_, i) => ({key: i * 7919 % 10007, name: "n" + i}));
items.sort((a, b) => a.key - b.key);
print(fib(27), JSON.stringify(items).length, items.filter(item => /n1+2/.test(item.name)).length);
