-- A hot loop whose rare branch becomes a side trace with a larger frame, and calls out of it.
local total = 0
for step = 1, tonumber(arg[1] or 600) do
  if step % 4 == 1 then
    local p, q = math.floor(step * 0.4), math.ceil(total * 0.002)
    local r, s = math.ceil(step * 0.03), math.floor(step * 0.9)
    total = (total + p * s + q * r + #tostring(step)) % 1000003
  else
    total = total + step
  end
end
print(total)
