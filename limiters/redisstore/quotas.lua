-- Decides a batch of calls in order, reading and writing each key once.
-- wire.go writes the arguments and reads the reply; docs/cluster.md has the
-- stored format. Times are in microseconds, and every number is a whole one
-- below 2^52, so doubles hold them and their sums exactly.

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local GRACE_SECONDS = 1
-- A clock that goes back by more than this has been set, and is not waited for.
local LONGEST_STEP_BACK = 60000000

local pack, read, floor, min = struct.pack, struct.unpack, math.floor, math.min
local node, entries = ARGV[1], ARGV[2]

-- Algorithms: 1 token bucket, 2 leaky bucket, 3 fixed window, 4 sliding window, 5 concurrency.
-- An account is {its terms as text, a time, numbers...}, the numbers being:
--   bucket       tokens spent, and a part of one more in 1/period
--   fixed        the count, 0; the time is the window's start
--   sliding      11 counts, oldest first
--   concurrency  the places of all nodes, and of this one
local SHORT, LONG = '<c25ddd', '<c25dddddddddddd'

-- Returns the quotient and remainder of a*b/c, even if a double cannot hold a*b.
local function muldiv(a, b, c)
  local product = a * b
  if product < 2^52 then
    local rest = product % c
    return (product - rest) / c, rest
  end
  local quotient, rest, stepRest = 0, 0, b % c
  local step = (b - stepRest) / c
  while a > 0 do
    if a % 2 == 1 then
      quotient, rest, a = quotient + step, rest + stepRest, a - 1
      if rest >= c then quotient, rest = quotient + 1, rest - c end
    end
    a, step, stepRest = a / 2, step * 2, stepRest * 2
    if stepRest >= c then step, stepRest = step + 1, stepRest - c end
  end
  return quotient, rest
end

local knownTerms = {}
local function termsOf(text)
  local t = knownTerms[text]
  if not t then
    local algorithm, limit, period, burst = read('<Bddd', text)
    t = {
      text = text, algorithm = algorithm, limit = limit, period = period, burst = burst,
      size = algorithm == 1 and burst or algorithm == 2 and min(limit, 1) or limit,
    }
    knownTerms[text] = t
  end
  return t
end

-- Returns the number of the sub-window that holds a time, counted from the
-- period that holds now, and how far into it that time is, in 1/period.
local function subWindow(time, period)
  local offset = time % period
  local number, into = muldiv(offset, 10, period)
  return number + (time - offset - now + now % period) / period * 10, into
end

-- Brings an account up to now, and sets how much of its size is used.
local function advance(a)
  local t, at = a.terms, a[2]
  local algorithm, period = t.algorithm, t.period
  if algorithm <= 2 then
    if now > at then
      local tokens, part = muldiv(now - at, t.limit, period)
      tokens, part = a[3] - tokens, a[4] - part
      if part < 0 then tokens, part = tokens - 1, part + period end
      if tokens < 0 then tokens, part = 0, 0 end
      a[2], a[3], a[4] = now, tokens, part
    end
    if algorithm == 1 then
      a.used = a[4] > 0 and a[3] + 1 or a[3]
    else
      -- A turn comes in the nanosecond in which the bucket runs empty.
      a.used = (a[3] * period + a[4]) * 1000 < t.limit and 0 or 1
    end
  elseif algorithm == 3 then
    if now - at >= period then a[2], a[3] = now - now % period, 0 end
    a.used = a[3]
  else
    local number, into = subWindow(at, period)
    if now > at then
      local before = number
      number, into = subWindow(now, period)
      a[2] = now
      if number > before then
        for i = 3, 13 do
          local from = i + number - before
          a[i] = from <= 13 and a[from] or 0
        end
      end
    end
    local used, rest = muldiv(a[3], period - into, period)
    for i = 4, 13 do used = used + a[i] end
    a.used = rest > 0 and used + 1 or used
  end
end

local function open(t)
  if t.algorithm == 4 then
    return {terms = t, used = 0, text = false, t.text, now, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}
  end
  return {terms = t, used = 0, text = false, t.text, t.algorithm == 3 and now - now % t.period or now, 0, 0}
end

-- A value that is not an account counts as nothing spent, and is overwritten.
local function load(value, t, held)
  if t.algorithm == 5 then
    local a, others = open(t), {}
    for i = 1, value and #value - 23 or 0, 24 do
      local holder, places, expiry = read('<c8dd', value, i)
      if holder ~= node and expiry > now and expiry - now < ARGV[3] + LONGEST_STEP_BACK then
        a[3], others[#others + 1] = a[3] + places, value:sub(i, i + 23)
      end
    end
    a[3], a[4] = a[3] + held, held
    a.used, a.others = a[3], table.concat(others)
    return a
  end
  local algorithm = value and value:byte() or 0
  if algorithm < 1 or algorithm > 4 or #value ~= (algorithm == 4 and 121 or 49) then return open(t) end
  local a = {terms = t, used = 0, text = false, read(algorithm == 4 and LONG or SHORT, value)}
  if a[1] ~= t.text then a.terms = termsOf(a[1]) end
  if a[2] - now > LONGEST_STEP_BACK then a[2] = algorithm == 3 and now - now % a.terms.period or now end
  advance(a)
  return a
end

local function charge(a, cost)
  local algorithm = a.terms.algorithm
  local i = algorithm == 4 and 13 or 3
  a[i], a.used, a.text = a[i] + cost, a.used + cost, false
  if algorithm == 5 then a[4] = a[4] + cost elseif algorithm == 2 then advance(a) end
end

local function refund(a, cost, taken)
  local t = a.terms
  if t.algorithm <= 2 then
    if cost > a[3] then a[3], a[4] = 0, 0 else a[3] = a[3] - cost end
  elseif t.algorithm == 3 then
    if taken >= a[2] and taken - a[2] < t.period and cost <= a[3] then a[3] = a[3] - cost end
  else
    local age = math.max(subWindow(a[2], t.period) - subWindow(taken, t.period), 0)
    for i = age <= 10 and 13 - age or 14, 13 do
      if a[i] >= cost then
        a[i] = a[i] - cost
        break
      end
    end
  end
  a.text = false
  advance(a)
end

-- Returns the account under other terms, with what it has spent. It stays with
-- a faster token bucket until the slower one has room for the cost.
local function move(a, t, cost)
  local from = a.terms
  if t.algorithm ~= from.algorithm or t.algorithm > 2 and t.period ~= from.period then
    local moved = open(t)
    charge(moved, min(a.used, from.size, t.size))
    return moved
  end
  if t.algorithm == 1 and cost > 0 and a.used + cost > t.size and from.limit / from.period > t.limit / t.period then
    return a
  end
  a.terms, a[1], a.text = t, t.text, false
  if t.algorithm <= 2 then
    local part, rest = muldiv(a[4], t.period, from.period)
    a[4] = rest > 0 and part + 1 or part
    if a[4] == t.period then a[3], a[4] = a[3] + 1, 0 end
    advance(a)
  end
  return a
end

local function textOf(a)
  if not a.text then
    if a.terms.algorithm == 4 then
      a.text = pack(LONG, unpack(a, 1, 13))
    else
      a.text = pack(SHORT, a[1], a[2], a[3], a[4])
    end
  end
  return a.text
end

-- unpack takes a few thousand values at most.
local values = redis.call('MGET', unpack(KEYS, 1, min(#KEYS, 1000)))
for i = 1001, #KEYS do values[i] = redis.call('MGET', KEYS[i])[1] end

-- Actions: 0 take, 1 peek, 2 refund. Roles: 0 enforced, 1 optional, 2 counted.
-- Verdicts: n no room, r room, m made.
-- The tables start with room for one entry, since growing them is slow.
local accounts, reply, length = {nil}, {pack('<d', now), nil, nil}, 1
local call, costs, count, passes = {nil}, {nil}, 0, true
for position = 1, #entries, 49 do
  local action, role, queued, last, key, text, cost, extra = read('<BBBBI4c25dd', entries, position)
  local t = knownTerms[text] or termsOf(text)
  local a = accounts[key]
  if t.size == 0 and t.algorithm ~= 5 then
    -- A quota that blocks never refills, so an account must not come under it.
    a = open(t)
  elseif action == 1 then
    if a then
      a = {terms = a.terms, used = a.used, unpack(a)}
    else
      a = load(values[key], t, extra)
    end
  else
    a = a or load(values[key], t, extra)
    accounts[key] = a
  end

  local room = false
  if action == 2 then
    if t.algorithm ~= 5 then refund(a, cost, extra) end
  else
    if a.terms ~= t then
      a = move(a, t, cost)
      if action == 0 then accounts[key] = a end
    end
    if a.terms ~= t or queued == 1 then
      room = false
    elseif role == 2 then
      room = t.size > 0
    elseif t.algorithm == 2 then
      room = cost == 0 or t.size > 0 and a.used == 0 and cost <= math.max(t.burst, 1)
    else
      room = cost == 0 or a.used + cost <= t.size
    end
    passes = passes and (room or role ~= 0)
  end
  count = count + 1
  call[count], costs[count] = a, room and cost

  if last == 1 then
    for i = 1, count do
      local verdict = costs[i] and 'r' or 'n'
      if passes and action == 0 and costs[i] and costs[i] > 0 then
        charge(call[i], costs[i])
        verdict = 'm'
      end
      reply[length + 1], reply[length + 2], length = verdict, textOf(call[i]), length + 2
    end
    count, passes = 0, true
  end
end

-- A key is written even after a refusal, so that none stays without an expiry.
local seconds, secondsAsText
for key, a in pairs(accounts) do
  local t, value, life = a.terms, a.text, 0
  if t.algorithm == 5 then
    local lease = tonumber(ARGV[3])
    value = a[4] > 0 and a.others .. pack('<c8dd', node, a[4], now + lease) or a.others
    life = value ~= '' and lease or 0
  elseif t.algorithm <= 2 then
    local spent = a[3] * t.period + a[4]
    life = spent > 0 and a[2] - now + spent / t.limit or 0
  elseif a.used > 0 then
    life = a[2] - now + t.period * (t.algorithm == 4 and 1.1 or 1)
  end
  if life > 0 then
    life = floor(min(life, 2^52) / 1000000) + 1 + GRACE_SECONDS
    if life ~= seconds then seconds, secondsAsText = life, string.format('%d', life) end
    redis.call('SET', KEYS[key], value, 'EX', secondsAsText)
  elseif values[key] then
    redis.call('DEL', KEYS[key])
  end
end
return table.concat(reply)
