-- Decides a batch of calls in order, reading and writing each key once.
-- wire.go writes the arguments and reads the reply; docs/cluster.md has the
-- stored format. Times are in microseconds, and every number is a whole one
-- below 2^52, as is ten times a period, so doubles hold them and their sums exactly.
--
-- Every run makes the script's functions and tables anew, and a lone call pays
-- for them all. So accounts stay strings, and functions share few variables.
--
-- An account is 25 bytes of terms, a time, and the numbers x and y:
--   1, 2  token, leaky bucket  tokens spent, and a part of one more in 1/period.
--                              A tail has a cost that is set aside, and when that lapses
--   3     fixed window         the count, 0; the time is the window's start
--   4     sliding window       the latest count, and the sum of the nine before it.
--                              Its tail has the ten before it, oldest first
--   5     concurrency          the places of all nodes, and of this one.
--                              Its tail has the other nodes' leases

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local pack, read = struct.pack, struct.unpack

-- Returns the quotient and remainder of a*b/c, even if a double cannot hold a*b.
local function muldiv(a, b, c)
  local product = a * b
  if product < 2^52 then
    local rest = product % c
    return (product - rest) / c, rest
  end
  local quotient, rest, stepRest = 0, 0, b % c
  local step = (b - stepRest) / c
  while a > 0 and a < 2^53 do
    if a % 2 == 1 then
      quotient, rest, a = quotient + step, rest + stepRest, a - 1
      if rest >= c then quotient, rest = quotient + 1, rest - c end
    end
    a, step, stepRest = a / 2, step * 2, stepRest * 2
    if stepRest >= c then step, stepRest = step + 1, stepRest - c end
  end
  return quotient, rest
end

-- Returns how many sub-windows start after one time and by another, and how far
-- into its own the second is, in 1/period.
local function subWindows(from, to, period)
  local fromOffset, toOffset = from % period, to % period
  local into = toOffset * 10 % period
  local within = toOffset * 10 - into - (fromOffset * 10 - fromOffset * 10 % period)
  return (to - toOffset - from + fromOffset) / period * 10 + within / period, into
end

-- Reads an account as of now, with its size and how much of that is used. Terms
-- with no numbers are an account with nothing spent.
local function current(account, now)
  local algorithm, limit, period, burst, at, x, y, tail, used, _
  if #account == 25 then
    algorithm, limit, period, burst = struct.unpack('<Bddd', account)
    at, x, y, used = algorithm == 3 and now - now % period or now, 0, 0, 0
    -- Ten zeros, written out because string.rep is slow.
    tail = algorithm == 4 and '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' or ''
  else
    algorithm, limit, period, burst, at, x, y = struct.unpack('<Bdddddd', account)
    tail, used = #account > 49 and account:sub(50) or '', x
    -- A clock that goes back by more than a minute has been set, and is not waited for.
    if at - now > 60000000 then at = algorithm == 3 and now - now % period or now end
    if algorithm <= 2 then
      if now > at then
        local tokens, part = muldiv(now - at, limit, period)
        at, x, y = now, x - tokens, y - part
        if y < 0 then x, y = x - 1, y + period end
        if x < 0 then x, y = 0, 0 end
      end
      if algorithm == 1 then
        used = y > 0 and x + 1 or x
      else
        -- A turn comes in the nanosecond in which the bucket runs empty.
        used = (x * period + y) * 1000 < limit and 0 or 1
      end
    elseif algorithm == 3 then
      if now - at >= period then at, x, used = now - now % period, 0, 0 end
    elseif algorithm == 4 then
      local passed, into = subWindows(at, now > at and now or at, period)
      if now > at then at = now end
      if passed > 0 then
        passed = math.min(passed, 11) * 8
        tail, x, y = (tail .. struct.pack('<d', x) .. string.rep('\0', passed)):sub(passed + 1, passed + 80), 0, 0
        for i = 9, 73, 8 do y = y + struct.unpack('<d', tail, i) end
      end
      local leaving, rest = muldiv(struct.unpack('<d', tail), period - into, period)
      used = x + y + (rest > 0 and leaving + 1 or leaving)
    end
  end
  local size = algorithm == 1 and burst or algorithm == 2 and limit > 0 and 1 or limit
  return algorithm, limit, period, burst, at, x, y, tail, size, used
end

-- Takes what current returns, and says how long to keep the account.
local function lifeOf(now, algorithm, limit, period, _, at, x, y, tail, _, used)
  if algorithm > 2 then return used > 0 and at - now + period * (algorithm == 4 and 1.1 or 1) or 0 end
  local life = x + y > 0 and at - now + (x * period + y) / limit or 0
  return tail == '' and life or math.max(life, struct.unpack('<d', tail, 9) - now)
end

-- Makes the functions that an ordinary call does without.
local function rarities(now)
  local rare, pack, read, min, max = {}, struct.pack, struct.unpack, math.min, math.max

  -- Makes an account of a concurrency key's leases, and of the places that this node holds.
  function rare.lease(value, terms, held)
    local all, others = held, {}
    for i = 1, #value - 23, 24 do
      local holder, places, expiry = read('<c8dd', value, i)
      if holder ~= ARGV[2] and expiry > now and expiry - now < ARGV[3] + 60000000 then
        all, others[#others + 1] = all + places, value:sub(i, i + 23)
      end
    end
    return pack('<c25ddd', terms, now, all, held) .. table.concat(others)
  end

  -- Gives back a cost that was taken at a time or, if it is negative, takes it then.
  function rare.refund(account, cost, taken)
    local algorithm, _, period, _, at, x, y, tail = current(account, now)
    if algorithm <= 2 then
      if cost > x then x, y = 0, 0 else x = x - cost end
    elseif algorithm == 3 then
      if taken >= at and taken - at < period and cost <= x then x = x - cost end
    else
      local counts, age = {read('<dddddddddd', tail)}, max(subWindows(taken, at, period), 0)
      counts[11] = x
      for i = age <= 10 and 11 - age or 12, 11 do
        if counts[i] >= cost then
          counts[i] = counts[i] - cost
          if i > 1 and i < 11 then y = y - cost end
          break
        end
      end
      tail, x = pack('<dddddddddd', unpack(counts, 1, 10)), counts[11]
    end
    return pack('<c25ddd', account:sub(1, 25), at, x, y) .. tail
  end

  -- Returns the time at which the sub-window ends that is so many after the one that holds at.
  local function endOf(at, period, ahead)
    local offset = at % period
    local length, rest = muldiv(muldiv(offset, 10, period) + ahead + 11, period, 10)
    return at - offset - period + (rest > 0 and length + 1 or length)
  end

  -- Returns the account under other terms, with what it has spent, as a Table would.
  -- Nothing was spent after latest. lowered is when a token bucket replaced a larger one, or 0.
  function rare.move(account, terms, cost, latest, lowered)
    local was, oldLimit, oldPeriod, _, at, x, y, tail, oldSize, used = current(account, now)
    local algorithm, limit, period, _, start, _, _, blank, size = current(terms, now)
    local aside, lapse = 0, now
    if was <= 2 and tail ~= '' then aside, lapse = read('<dd', tail) end

    if algorithm == was and algorithm <= 2 then
      if size < oldSize and read('<d', account, 26) < lowered then
        -- It keeps the tokens that fit.
        local cut = oldSize - size
        aside, lapse = aside + min(used, cut), now + math.ceil(lifeOf(now, current(account, now)))
        if cut > x then x, y = 0, 0 else x = x - cut end
      elseif algorithm == 1 and cost > 0 and used + cost > size and oldLimit / oldPeriod > limit / period then
        -- It stays with a faster token bucket until the slower one has room for the cost.
        return account
      end
      local part, rest = muldiv(y, period, oldPeriod)
      local due = max(min(aside, size - oldSize), 0)
      x, y, aside = x + due, rest > 0 and part + 1 or part, aside - due
      if y == period then x, y = x + 1, 0 end
    elseif algorithm ~= was or period ~= oldPeriod then
      local back = now + math.ceil(lifeOf(now, current(account, now)))
      if was == 4 then
        -- Each count is charged as of the latest time at which it can have been spent.
        local counts, moved = {read('<dddddddddd', tail)}, pack('<c25ddd', terms, start, 0, 0) .. blank
        counts[11] = x
        for i = 1, 11 do
          if counts[i] > 0 then
            back = endOf(at, oldPeriod, i - 1)
            if algorithm > 2 then moved = rare.refund(moved, -counts[i], min(endOf(at, oldPeriod, i - 11) - 1, latest)) end
          end
        end
        if algorithm > 2 then return moved end
      end
      local spent = aside + (was == 2 and (y > 0 and x + 1 or x) or used)
      at, x, y, tail = start, algorithm > 2 and spent or min(spent, size), 0, blank
      aside, lapse = spent - x, back
    end
    if algorithm <= 2 then tail = aside > 0 and pack('<dd', aside, lapse) or '' end
    return pack('<c25ddd', terms, at, x, y) .. tail
  end

  -- A value holds one bucket, or a window for each of a rule's periods, shortest
  -- first. Anything else counts as nothing spent, and is overwritten.
  local function split(value)
    local algorithm = value:byte()
    if algorithm == 1 or algorithm == 2 then
      if #value == 65 and read('<d', value, 58) > now then return {value} end
      return {(#value == 49 or #value == 65) and value:sub(1, 49) or nil}
    end
    local accounts, size = {}, algorithm == 4 and 129 or 49
    for i = 1, #value, size do
      if algorithm ~= 3 and algorithm ~= 4 or value:byte(i) ~= algorithm or #value % size > 0 then return {} end
      accounts[#accounts + 1] = value:sub(i, i + size - 1)
    end
    return accounts
  end

  -- Returns the position of the account whose period is nearest, by ratio, and whether it is
  -- the same. A bucket is nearest to the longest.
  local function nearest(accounts, terms)
    local period, found, least = terms:byte() > 2 and read('<d', terms, 10) or 2^53, nil, nil
    for i, account in ipairs(accounts) do
      local other = read('<d', account, 10)
      local ratio = max(other / period, period / other)
      if not found or ratio < least then found, least = i, ratio end
    end
    return found, least == 1
  end

  -- Returns an account for each of a rule's terms. A period keeps the one it has. A
  -- new one takes over the nearest that is spare, or else starts from the nearest of all.
  local function arrange(accounts, all)
    local function shorter(a, b) return read('<d', a, 10) < read('<d', b, 10) end
    local arranged, spare, new = {}, {unpack(accounts)}, {}
    for _, terms in ipairs(all) do
      local i, same = nearest(spare, terms)
      if same and spare[i]:byte() == terms:byte() then
        arranged[#arranged + 1] = table.remove(spare, i)
      else
        new[#new + 1] = terms
      end
    end
    -- The longest go first, since they lose the least of what they take over.
    table.sort(new, function(a, b) return shorter(b, a) end)
    for _, terms in ipairs(new) do
      local i, same = nearest(accounts, terms)
      local from = not same and table.remove(spare, nearest(spare, terms) or 1) or accounts[i] or terms
      local latest = #from == 129 and min(read('<d', from, 26), now) or now
      arranged[#arranged + 1] = rare.move(from, terms, 0, latest, 0)
    end
    table.sort(arranged, shorter)
    return arranged
  end

  -- Returns the account for the entry at a position, and what lies before and after
  -- it in the value. A refund rearranges nothing, and may find no account.
  function rare.find(value, terms, position, number, periods, isRefund)
    local accounts = split(value)
    if periods == 1 and (#accounts <= 1 or not isRefund) then return accounts[nearest(accounts, terms)] or terms, '', '' end
    if not isRefund then
      local all = {}
      local ENTRY_BYTES, BEFORE_TERMS = 53, 12
      for i = 1, periods do all[i] = read('<c25', ARGV[1], position + (i - number) * ENTRY_BYTES + BEFORE_TERMS) end
      accounts = arrange(accounts, all)
    end
    local i, same = nearest(accounts, terms)
    if same then return accounts[i], table.concat(accounts, '', 1, i - 1), table.concat(accounts, '', i + 1) end
  end

  function rare.longestLife(value)
    local longest = 0
    for _, account in ipairs(split(value)) do longest = max(longest, lifeOf(now, current(account, now))) end
    return longest
  end

  return rare
end

local entries, keys = ARGV[1], #KEYS
-- unpack takes a few thousand values at most.
local values = redis.call('MGET', unpack(KEYS, 1, keys < 1000 and keys or 1000))
for i = 1001, keys do values[i] = redis.call('MGET', KEYS[i])[1] end

-- A call is charged as it is read. If a later charge refuses it, undo puts its keys back and it is read again.
local position, call, callLength, passes, undo = 1, 1, 1, true, nil
local reply, length = {pack('<d', now), nil, nil}, 1
local rare, leased, life = nil, nil, 0
-- These are the latest entry's, and serve the next if that finds the same value.
local account, terms, algorithm, limit, period, burst, at, x, y, tail, size, used
while position < #entries do
  -- Actions: 0 take, 1 peek, 2 refund, 3 take what was spent earlier. Roles: 0 enforced, 1 optional, 2 counted.
  local action, role, queued, last, final, number, rank, periods, key, wanted, cost, extra, following =
    read('<BBBBBBBBI4c25dd', entries, position)
  local value, before, after = values[key] or '', '', ''
  local plain = action < 2 and periods == 1
  if not plain or value ~= account or wanted ~= terms then
    account, terms = value, wanted
    local kind = wanted:byte()
    local width = kind == 4 and 129 or 49
    local offset = (rank - 1) * width
    if kind == 5 then
      rare, leased = rare or rarities(now), leased or {}
      value = leased[key] and wanted .. value:sub(26) or rare.lease(value, wanted, extra)
      account, values[key], leased[key] = value, value, true
    elseif plain and value == '' then
      account = wanted
    elseif action >= 2 or #value ~= periods * width or value:sub(offset + 1, offset + 25) ~= wanted then
      rare = rare or rarities(now)
      account, before, after = rare.find(value, wanted, position, number, periods, action == 2)
      if not account then
        account, before, after = wanted, false, '' -- so the value stays as it is
      elseif action == 2 then
        account = rare.refund(account, cost, extra)
      elseif account:sub(1, 25) ~= wanted then
        account = rare.move(account, wanted, action == 3 and 0 or cost, now, action == 3 and 0 or extra)
      end
      if action == 3 then account = rare.refund(account, -cost, extra) end
      terms = account:sub(1, 25)
    elseif periods > 1 then
      account, before, after = value:sub(offset + 1, offset + width), value:sub(1, offset), value:sub(offset + width + 1)
    end
    algorithm, limit, period, burst, at, x, y, tail, size, used = current(account, now)
  end

  local room
  if action >= 2 or terms ~= wanted or queued == 1 then
    room = false
  elseif role == 2 then
    room = size > 0
  elseif algorithm == 2 then
    room = cost == 0 or size > 0 and used == 0 and (cost == 1 or cost <= burst)
  else
    room = cost == 0 or used + cost <= size
  end
  passes = passes and (room or role ~= 0)

  if undo and not passes then
    for k, v in pairs(undo) do values[k] = v end
    position, length, undo, account = call, callLength, nil, nil
  else
    -- Verdicts: n no room, r room, m made, o no room in a bucket that it has yet to enter, with what it owes.
    local verdict = room and 'r' or 'n'
    if room and passes and action == 0 and cost > 0 then
      if last == 0 then
        undo = undo or {}
        undo[key] = undo[key] or value
      end
      verdict, x, used = 'm', x + cost, used + cost
      if algorithm == 5 then y = y + cost end
    end
    account = pack('<c25dddc0', terms, at, x, y, tail)
    if before then value = before == '' and after == '' and account or before .. account .. after end
    if algorithm == 1 and tail ~= '' and terms ~= wanted then verdict = 'o' end
    reply[length + 1], reply[length + 2], length = verdict, (algorithm == 4 or tail == '' or verdict == 'o') and account or account:sub(1, 49), length + 2
    -- Key 0 is none. It stands in under a quota that blocks, which would never refill an account.
    if action ~= 1 and key > 0 then values[key] = value end

    if final == 1 or periods > 1 then
      local own = algorithm < 5 and lifeOf(now, algorithm, limit, period, burst, at, x, y, tail, size, used) or 0
      if number == 1 or own > life then life = own end
    end
    -- A key is written even after a refusal, so that none stays without an expiry.
    if final == 1 then
      if algorithm == 5 then
        value = y > 0 and tail .. pack('<c8dd', ARGV[2], y, now + ARGV[3]) or tail
        life = value ~= '' and tonumber(ARGV[3]) or 0
      elseif action == 2 then
        life = rare.longestLife(value)
      end
      if life > 0 then
        local GRACE_SECONDS = 1
        redis.call('SET', KEYS[key], value, 'EX', string.format('%d', (life < 2^52 and life or 2^52) / 1000000 + 1 + GRACE_SECONDS))
      else
        redis.call('DEL', KEYS[key])
      end
    end

    -- A leaky bucket's use is not a sum, so it is worked out again.
    if algorithm == 2 then account = nil end
    position = following
    if last == 1 then call, callLength, passes, undo = position, length, true, nil end
  end
end
return table.concat(reply)
