-- Arguments: the request before and after its key, the number of keys, the status
-- wanted, how answers are read (count, read or lease), and a pause in milliseconds.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
  thread:set("id", #threads)
end

function init(args)
  local before, after, keys, want = args[1], args[2], tonumber(args[3]), tonumber(args[4])
  local mode, pause = args[5], tonumber(args[6])
  local leases = {}
  wrong, returned = 0, 0

  -- A prime step visits every key, and not in the order in which they were stored.
  math.randomseed(os.time() + id)
  local key = math.random(keys)
  request = function()
    if leases[1] then
      return "POST /done?outcome=success&lease=" .. table.remove(leases, 1) .. " HTTP/1.1\r\nHost: bench\r\nContent-Length: 0\r\n\r\n"
    end
    key = (key + 7919) % keys
    return before .. key .. after
  end

  -- Once response is set, wrk copies each answer's headers and body into Lua.
  if mode ~= "count" then
    response = function(status, _, body)
      if mode == "lease" and status == 204 then
        returned = returned + 1
      elseif status ~= want then
        wrong = wrong + 1
        if wrong == 1 then
          print("unwanted answer: " .. status .. " " .. body)
        end
      elseif mode == "lease" then
        table.insert(leases, body:sub(#'{"decision":"allow","lease":"' + 1, -#'"}' - 1))
      end
    end
  end
  if pause > 0 then
    delay = function() return pause end
  end
end

function done(summary, latency)
  local wrong, returned, e = 0, 0, summary.errors
  for _, thread in ipairs(threads) do
    wrong, returned = wrong + thread:get("wrong"), returned + thread:get("returned")
  end
  io.write(string.format('\nfigures {"Answers":%d,"Refused":%d,"Wrong":%d,"Returned":%d,"Broken":%d,"Micros":%d,"P50":%d,"P99":%d}\n',
    summary.requests, e.status, wrong, returned, e.connect + e.read + e.write + e.timeout,
    summary.duration, latency:percentile(50), latency:percentile(99)))
end
