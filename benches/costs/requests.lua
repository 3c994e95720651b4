-- For wrk. Sends the NUL-terminated requests in the file args[1] in turn. In each, args[2] gives way
-- to an id that counts up from args[3]. Each connection rests for args[4] ms before a request.
local requests, id = {}, 0

function init(args)
  id = tonumber(args[3])
  if args[4] ~= "0" then
    delay = function()
      return tonumber(args[4])
    end
  end
  for text in io.open(args[1], "rb"):read("*a"):gmatch("(%Z+)%z") do
    local parts = {}
    for part in (text .. args[2]):gmatch("(.-)" .. args[2]) do
      table.insert(parts, part)
    end
    table.insert(requests, parts)
  end
end

function request()
  id = id + 1
  return table.concat(requests[id % #requests + 1], string.format("%d", id))
end
