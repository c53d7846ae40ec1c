-- For wrk. Arguments: a file with a method, a path and a body on each line, the number of lines
-- that belong together, and the number of threads. Each thread cycles through its share.
local requests, turn, threads = {}, 0, 0

function setup(thread)
  thread:set("number", threads)
  threads = threads + 1
end

function init(args)
  local line_number = 0
  for line in io.lines(args[1]) do
    if math.floor(line_number / args[2]) % args[3] == number then
      local method, path, body = line:match("(%S+) (%S+) (.*)")
      local headers = {["Content-Type"] = "application/json"}
      requests[#requests + 1] = wrk.format(method, path, headers, body ~= "" and body or nil)
    end
    line_number = line_number + 1
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests / summary.duration * 1e6,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99) / 1000)
end
