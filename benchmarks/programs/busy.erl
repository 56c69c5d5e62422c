%% Processes whose stacks move with each collection, with messages and exceptions.
-module(busy).
-export([main/0]).

build(0) -> [];
build(N) -> [integer_to_list(N) | build(N - 1)].

work(Parent) ->
    Sorted = lists:sort(build(3000)),
    Caught = try hd(tl([Sorted])) catch error:badarg -> 1 end,
    Parent ! length(Sorted) + Caught.

main() ->
    Parent = self(),
    Workers = [spawn(fun() -> work(Parent) end) || _ <- lists:seq(1, 8)],
    io:format("~p~n", [lists:sum([receive N -> N end || _ <- Workers])]),
    halt().
