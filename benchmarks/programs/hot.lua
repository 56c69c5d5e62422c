local total = 0
for number = 1, 1000 do
  total = total + math.sin(number)
end
print(total)
