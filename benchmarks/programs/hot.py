def step(total: int, number: int) -> int:
    return total + number * 3 + 1


def loop(count: int) -> int:
    total = 0
    for number in range(count):
        total = step(total, number)
    return total


print(loop(30000))
