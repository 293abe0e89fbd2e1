-- Decides a batch of calls in order, reading and writing each key once.
-- wire.go writes the arguments and reads the reply.
--
--   ARGV[1]  an entry for each charge, laid out as the main loop says
--   ARGV[2]  this node's id, and
--   ARGV[3]  the length of a lease, if some key is a concurrency rule's
--   ARGV[4]  the time, if scripts may not read Redis's clock
--   ARGV[5]  pairs of indexes in KEYS: a key, and one that it inherits from and never writes
--   ARGV[6]  in place of entries, a backup of the one key's value
--   ARGV[7]  for each calendar, its id and the bounds of three windows around the present
--   reply    the time, then for each entry a status byte and its account
--
-- An account is what one caller has spent under one limit. It is a string:
--
--   bytes  1-25  the header: the algorithm in one byte, then limit, period and burst
--   bytes 26-49  the numbers at (a time), count and aux
--   bytes 50-    the tail
--
--   algorithm         at            count             aux                      tail
--   1 token bucket    last refill   tokens spent      a part of one more,      a carry-over and its expiry,
--   2 leaky bucket                                    in 1/period              or nothing
--   3 fixed window    its start     cost spent        0, or its length in      nothing
--                                                     seconds under a calendar
--   4 sliding window  last update   cost in the       the sum of the nine      the ten sub-windows before
--                                   last sub-window   sub-windows before it    the last, oldest first
--   5 concurrency     now           all nodes' slots  this node's slots        the other nodes' leases
--
-- So an account has 49 bytes, 65 with a carry-over, or 129 for a sliding window.
-- A fixed window has its calendar's id, or 0, in place of a burst.
-- A carry-over is spent cost that did not fit when a bucket's limit changed. It
-- counts again under a larger limit. A key's value is one bucket, or a window for
-- each of a rule's periods, shortest first, or a concurrency rule's leases.
--
-- Times are in microseconds. Every number is a whole one below 2^52, as is ten
-- times a period, so doubles hold them and their sums exactly.
--
-- Redis makes the script's functions and tables anew on every run. To keep that
-- cheap, accounts stay strings, constants are literals, and functions share few variables.

local now = tonumber(ARGV[4] or '')
-- leeway is how far ahead of now another node's time may be.
local leeway = now and 1000000 or 0
if not now then
  local clock = redis.call('TIME')
  now = clock[1] * 1000000 + clock[2]
end
local pack, read = struct.pack, struct.unpack

-- Returns the quotient and remainder of a*b/c, even if a double cannot hold a*b.
local function muldiv(a, b, c)
  local product = a * b
  if product < 2^52 then
    local rest = product % c
    return (product - rest) / c, rest
  end
  -- Long multiplication, one bit of a at a time.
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

-- Returns how many sub-windows begin after from and no later than to, and how far
-- into its own sub-window to is, in 1/period.
local function subWindows(from, to, period)
  local fromOffset, toOffset = from % period, to % period
  local into = toOffset * 10 % period
  local within = toOffset * 10 - into - (fromOffset * 10 - fromOffset * 10 % period)
  return (to - toOffset - from + fromOffset) / period * 10 + within / period, into
end

-- Returns the start and the aux of the fixed window that holds now.
local function fixedWindow(now, period, calendar)
  for i = 1, calendar > 0 and ARGV[7] and #ARGV[7] or 0, 40 do
    local bounds = {struct.unpack('<ddddd', ARGV[7], i)}
    for j = 2, bounds[1] == calendar and 4 or 0 do
      if bounds[j] <= now and now < bounds[j + 1] then return bounds[j], (bounds[j + 1] - bounds[j]) / 1000000 end
    end
  end
  return now - now % period, 0
end

-- Returns the fields of an account, moved forward to now, then the size of the quota
-- and how much of it is used. A bare header is an account with nothing spent.
local function decode(account, now)
  local algorithm, limit, period, burst, at, count, aux, tail, used, _
  if #account == 25 then
    algorithm, limit, period, burst = struct.unpack('<Bddd', account)
    at, count, aux, used = now, 0, 0, 0
    if algorithm == 3 then at, aux = fixedWindow(now, period, burst) end
    -- Ten zeros, written out because string.rep is slow.
    tail = algorithm == 4 and '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' or ''
  else
    algorithm, limit, period, burst, at, count, aux = struct.unpack('<Bdddddd', account)
    tail, used = #account > 49 and account:sub(50) or '', count
    -- If the clock has been set back, the account goes on from now. A long window waits out
    -- a small step instead, or it could pass the same boundary twice.
    if at > now and at - now > leeway + (algorithm > 2 and period / 100 or 0) then
      if algorithm == 3 then at, aux = fixedWindow(now, period, burst) else at = now end
    end
    if algorithm <= 2 then
      if now > at then
        local tokens, part = muldiv(now - at, limit, period)
        at, count, aux = now, count - tokens, aux - part
        if aux < 0 then count, aux = count - 1, aux + period end
        if count < 0 then count, aux = 0, 0 end
      end
      if algorithm == 1 then
        used = aux > 0 and count + 1 or count
      else
        -- A call may pass in the nanosecond in which the bucket runs empty.
        used = (count * period + aux) * 1000 < limit and 0 or 1
      end
    elseif algorithm == 3 then
      if now - at >= (aux > 0 and aux * 1000000 or period) then count, used, at, aux = 0, 0, fixedWindow(now, period, burst) end
    elseif algorithm == 4 then
      local passed, into = subWindows(at, now > at and now or at, period)
      if now > at then at = now end
      if passed > 0 then
        -- Shift the counts by so many sub-windows, of 8 bytes each.
        passed = math.min(passed, 11) * 8
        tail, count, aux = (tail .. struct.pack('<d', count) .. string.rep('\0', passed)):sub(passed + 1, passed + 80), 0, 0
        for i = 9, 73, 8 do aux = aux + struct.unpack('<d', tail, i) end
      end
      -- The oldest sub-window counts by the share of it that is still inside the window.
      local leaving, rest = muldiv(struct.unpack('<d', tail), period - into, period)
      used = count + aux + (rest > 0 and leaving + 1 or leaving)
    end
  end
  local size = algorithm == 1 and burst or algorithm == 2 and limit > 0 and 1 or limit
  return algorithm, limit, period, burst, at, count, aux, tail, size, used
end

-- Takes what decode returns, and says how long until the account has nothing spent.
local function timeToLive(now, algorithm, limit, period, _, at, count, aux, tail, _, used)
  if algorithm == 3 and aux > 0 then period = aux * 1000000 end
  if algorithm > 2 then return used > 0 and at - now + period * (algorithm == 4 and 1.1 or 1) or 0 end
  local ttl = count + aux > 0 and at - now + (count * period + aux) / limit or 0
  return tail == '' and ttl or math.max(ttl, struct.unpack('<d', tail, 9) - now)
end

-- Makes the functions for leases, refunds and changed limits, which most runs never need.
local function slowPath(now)
  local slow, pack, read, min, max = {}, struct.pack, struct.unpack, math.min, math.max

  -- Returns the account for a concurrency key: the other nodes' unexpired leases, plus
  -- the slots that this node holds. A lease is a node's id, its slots and its expiry.
  function slow.fromLeases(value, header, held)
    local all, others = held, {}
    for i = 1, #value - 23, 24 do
      local node, slots, expiry = read('<c8dd', value, i)
      if node ~= ARGV[2] and expiry > now then
        -- If the clock has been set back, the lease runs from now.
        all, others[#others + 1] = all + slots, pack('<c8dd', node, slots, min(expiry, now + ARGV[3] + leeway))
      end
    end
    return pack('<c25ddd', header, now, all, held) .. table.concat(others)
  end

  -- Gives back a cost that was taken at the given time. A negative cost is charged as of then.
  -- With a time of 0, it charges as of now, and gives back as much as it can of the latest spent.
  function slow.refund(account, cost, taken)
    local algorithm, _, period, _, at, count, aux, tail = decode(account, now)
    local credit = taken == 0 and cost > 0
    if taken == 0 then taken = at end
    if algorithm <= 2 then
      if cost > count then count, aux = 0, 0 else count = count - cost end
    elseif algorithm == 3 then
      if credit then cost = min(cost, count) end
      if taken >= at and taken - at < (aux > 0 and aux * 1000000 or period) and cost <= count then count = count - cost end
    else
      local counts, age = {read('<dddddddddd', tail)}, max(subWindows(taken, at, period), 0)
      counts[11] = count
      for i = credit and 11 or 0, 1, -1 do
        local part = min(cost, counts[i])
        counts[i], cost = counts[i] - part, cost - part
        if i > 1 and i < 11 then aux = aux - part end
      end
      -- Look in the sub-window of the take, and then in later ones.
      for i = not credit and age <= 10 and 11 - age or 12, 11 do
        if counts[i] >= cost then
          counts[i] = counts[i] - cost
          if i > 1 and i < 11 then aux = aux - cost end
          break
        end
      end
      tail, count = pack('<dddddddddd', unpack(counts, 1, 10)), counts[11]
    end
    return pack('<c25ddd', account:sub(1, 25), at, count, aux) .. tail
  end

  -- Returns the end of the sub-window that comes ahead sub-windows after the one holding at.
  local function endOf(at, period, ahead)
    local offset = at % period
    local length, rest = muldiv(muldiv(offset, 10, period) + ahead + 11, period, 10)
    return at - offset - period + (rest > 0 and length + 1 or length)
  end

  -- Returns the account under another limit's header, with what it has spent, as
  -- keytable's transfer.go does. cost is the call's. Nothing was spent after latest.
  -- lowered is when a token bucket replaced a larger one, or 0.
  function slow.convert(account, header, cost, latest, lowered)
    local oldAlgorithm, oldLimit, oldPeriod, oldBurst, at, count, aux, tail, oldSize, used = decode(account, now)
    local algorithm, limit, period, burst, start, _, blankAux, blank, size = decode(header, now)
    local carry, carryUntil = 0, now
    if oldAlgorithm <= 2 and tail ~= '' then carry, carryUntil = read('<dd', tail) end

    if algorithm == oldAlgorithm and algorithm <= 2 then
      if size < oldSize and read('<d', account, 26) < lowered then
        -- A lowered bucket keeps the tokens that fit, and carries over the rest of what it spent.
        local cut = oldSize - size
        carry, carryUntil = carry + min(used, cut), now + math.ceil(timeToLive(now, decode(account, now)))
        if cut > count then count, aux = 0, 0 else count = count - cut end
      elseif algorithm == 1 and cost > 0 and used + cost > size and oldLimit / oldPeriod > limit / period then
        -- The account stays under the faster bucket until the slower one has room for the cost.
        return account
      end
      -- Restate the part of a token in the new period. A larger bucket takes on the carry-over.
      local part, rest = muldiv(aux, period, oldPeriod)
      local restored = max(min(carry, size - oldSize), 0)
      count, aux, carry = count + restored, rest > 0 and part + 1 or part, carry - restored
      if aux == period then count, aux = count + 1, 0 end
    elseif algorithm ~= oldAlgorithm or period ~= oldPeriod or burst ~= oldBurst then
      local emptyAt = now + math.ceil(timeToLive(now, decode(account, now)))
      if oldAlgorithm == 4 then
        -- Each count is charged as of the latest time at which it can have been spent.
        local counts, converted = {read('<dddddddddd', tail)}, pack('<c25ddd', header, start, 0, blankAux) .. blank
        counts[11] = count
        for i = 1, 11 do
          if counts[i] > 0 then
            emptyAt = endOf(at, oldPeriod, i - 1)
            if algorithm > 2 then converted = slow.refund(converted, -counts[i], min(endOf(at, oldPeriod, i - 11) - 1, latest)) end
          end
        end
        if algorithm > 2 then return converted end
      end
      -- Charge it all as of now. A bucket carries over what it cannot hold.
      local spent = carry + (oldAlgorithm == 2 and (aux > 0 and count + 1 or count) or used)
      at, count, aux, tail = start, algorithm > 2 and spent or min(spent, size), blankAux, blank
      carry, carryUntil = spent - count, emptyAt
    end
    if algorithm <= 2 then tail = carry > 0 and pack('<dd', carry, carryUntil) or '' end
    return pack('<c25ddd', header, at, count, aux) .. tail
  end

  -- Returns the accounts in a value, less an expired carry-over. A malformed value has
  -- none, so it counts as nothing spent and is overwritten.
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

  -- Returns the index of the account whose period is nearest to the header's, by ratio,
  -- and whether it is the same. A bucket's header is nearest to the longest.
  local function nearest(accounts, header)
    local period, found, least = header:byte() > 2 and read('<d', header, 10) or 2^53, nil, nil
    for i, account in ipairs(accounts) do
      local other = read('<d', account, 10)
      local ratio = max(other / period, period / other)
      if not found or ratio < least then found, least = i, ratio end
    end
    return found, least == 1
  end

  -- Returns an account for each of a rule's headers, shortest period first. A period keeps
  -- the account it has. A new period takes over the nearest account that no period has
  -- kept, or else copies the nearest of all.
  local function arrange(accounts, all)
    local function shorter(a, b) return read('<d', a, 10) < read('<d', b, 10) end
    local arranged, spare, new = {}, {unpack(accounts)}, {}
    for _, header in ipairs(all) do
      local i, same = nearest(spare, header)
      if same and spare[i]:byte() == header:byte() then
        arranged[#arranged + 1] = table.remove(spare, i)
      else
        new[#new + 1] = header
      end
    end
    -- The longest go first, since they lose the least of what they take over.
    table.sort(new, function(a, b) return shorter(b, a) end)
    for _, header in ipairs(new) do
      local i, same = nearest(accounts, header)
      local from = not same and table.remove(spare, nearest(spare, header) or 1) or accounts[i] or header
      local latest = #from == 129 and min(read('<d', from, 26), now) or now
      arranged[#arranged + 1] = slow.convert(from, header, 0, latest, 0)
    end
    table.sort(arranged, shorter)
    return arranged
  end

  -- Returns the account for the entry at a position in ARGV[1], and what lies before and
  -- after it in the value. It first fits the value to the rule's present periods, except
  -- for a refund, which gets nothing if its period has gone.
  function slow.find(value, header, position, inCall, periods, isRefund)
    local accounts = split(value)
    if periods == 1 and (#accounts <= 1 or not isRefund) then return accounts[nearest(accounts, header)] or header, '', '' end
    if not isRefund then
      local all = {}
      local ENTRY_BYTES, BEFORE_HEADER = 57, 16
      for i = 1, periods do all[i] = read('<c25', ARGV[1], position + (i - inCall) * ENTRY_BYTES + BEFORE_HEADER) end
      accounts = arrange(accounts, all)
    end
    local i, same = nearest(accounts, header)
    if same then return accounts[i], table.concat(accounts, '', 1, i - 1), table.concat(accounts, '', i + 1) end
  end

  function slow.longestTimeToLive(value)
    local longest = 0
    for _, account in ipairs(split(value)) do longest = max(longest, timeToLive(now, decode(account, now))) end
    return longest
  end

  local function spent(value)
    local sum = 0
    for _, account in ipairs(split(value)) do
      local algorithm, _, period, _, _, count, aux, _, _, used = decode(account, now)
      sum = sum + (algorithm <= 2 and count + aux / period or used)
    end
    return sum
  end

  -- Returns whichever value has more spent, or else the first.
  function slow.moreSpent(value, other) return spent(other) > spent(value or '') and other or value end

  return slow
end

local function write(key, value, ttl)
  local GRACE_SECONDS = 1
  redis.call('SET', key, value, 'EX', string.format('%d', (ttl < 2^52 and ttl or 2^52) / 1000000 + 1 + GRACE_SECONDS))
end

local entries, keys = ARGV[1], #KEYS
-- unpack takes a few thousand values at most.
local values = redis.call('MGET', unpack(KEYS, 1, keys < 1000 and keys or 1000))
for i = 1001, keys do values[i] = redis.call('MGET', KEYS[i])[1] end

local slow
if ARGV[6] and ARGV[6] ~= '' then
  slow = slowPath(now)
  if slow.moreSpent(values[1], ARGV[6]) ~= values[1] then write(KEYS[1], ARGV[6], slow.longestTimeToLive(ARGV[6])) end
end
for i = 1, ARGV[5] and #ARGV[5] or 0, 8 do
  local heir, from = read('<I4I4', ARGV[5], i)
  if values[from] then
    slow = slow or slowPath(now)
    values[heir] = slow.moreSpent(values[heir], values[from])
  end
end

-- A call is charged entry by entry. If a later entry refuses it, its keys are put back
-- from undo, and it is read again from callStart with passes false, which charges nothing.
local position, callStart, callReplyLength, passes, undo = 1, 1, 1, true, nil
local reply, length = {pack('<d', now), nil, nil}, 1
local leasesRead, ttl = nil, 0
-- The last entry's decoded account, which the next reuses if it finds the same value and limit.
local account, header, algorithm, limit, period, burst, at, count, aux, tail, size, used
while position < #entries do
  -- An entry, as appendEntry writes it:
  --   action        0 take, 1 peek, 2 refund, 3 replay a cost that has been spent already
  --   role          0 enforced, 1 optional, 2 counted even without room
  --   queued        1 if it must be refused, as when other calls wait ahead of it
  --   last          1 if it ends a call
  --   final         1 if it is the last in the batch to change its key
  --   inCall        its number among the rule's periods in the call,
  --   inValue       its number in the stored value, and
  --   periods       how many there are
  --   key           an index in KEYS, or 0 for a limit that blocks, which stores nothing
  --   margin        a part of the cost that needs no room
  --   wantedHeader  the limit that it is charged under
  --   extra         for concurrency, this node's slots; for a refund or a replay, the
  --                 time of the charge; otherwise when a token bucket was lowered, or 0
  local action, role, queued, last, final, inCall, inValue, periods, key, margin, wantedHeader, cost, extra, nextPosition =
    read('<BBBBBBBBI4I4c25dd', entries, position)
  -- Find the account. The key's value is before .. account .. after.
  local value, before, after = values[key] or '', '', ''
  local simple = action < 2 and periods == 1
  if not simple or value ~= account or wantedHeader ~= header then
    account, header = value, wantedHeader
    local kind = wantedHeader:byte()
    local width = kind == 4 and 129 or 49
    local offset = (inValue - 1) * width
    if kind == 5 then
      slow, leasesRead = slow or slowPath(now), leasesRead or {}
      value = leasesRead[key] and wantedHeader .. value:sub(26) or slow.fromLeases(value, wantedHeader, extra)
      account, values[key], leasesRead[key] = value, value, true
    elseif simple and value == '' then
      account = wantedHeader
    elseif action >= 2 or #value ~= periods * width or value:sub(offset + 1, offset + 25) ~= wantedHeader then
      -- A refund, a replay, or a value that was not written under these limits.
      slow = slow or slowPath(now)
      account, before, after = slow.find(value, wantedHeader, position, inCall, periods, action == 2)
      if not account then
        account, before, after = wantedHeader, false, '' -- so the value stays as it is
      elseif action == 2 then
        account = slow.refund(account, cost, extra)
      elseif account:sub(1, 25) ~= wantedHeader then
        account = slow.convert(account, wantedHeader, action == 3 and 0 or cost - margin, now, action == 3 and 0 or extra)
      end
      if action == 3 then account = slow.refund(account, -cost, extra) end
      header = account:sub(1, 25)
    elseif periods > 1 then
      account, before, after = value:sub(offset + 1, offset + width), value:sub(1, offset), value:sub(offset + width + 1)
    end
    algorithm, limit, period, burst, at, count, aux, tail, size, used = decode(account, now)
  end

  -- Decide. An account that has stayed under another limit has no room.
  local room
  if action >= 2 or header ~= wantedHeader or queued == 1 then
    room = false
  elseif role == 2 then
    room = size > 0
  elseif algorithm == 2 then
    room = cost == 0 or size > 0 and used == 0 and (cost - margin == 1 or cost - margin <= burst)
  else
    room = cost == 0 or used + cost - margin <= size
  end
  passes = passes and (room or role ~= 0)

  if undo and not passes then
    for k, v in pairs(undo) do values[k] = v end
    position, length, undo, account = callStart, callReplyLength, nil, nil
  else
    -- Statuses: n no room, r room, m made, o no room and a carry-over follows the account.
    local status = room and 'r' or 'n'
    if room and passes and action == 0 and cost > 0 then
      if last == 0 then
        undo = undo or {}
        undo[key] = undo[key] or value
      end
      status, count, used = 'm', count + cost, used + cost
      if algorithm == 5 then aux = aux + cost end
    end
    account = pack('<c25dddc0', header, at, count, aux, tail)
    if before then value = before == '' and after == '' and account or before .. account .. after end
    if algorithm == 1 and tail ~= '' and header ~= wantedHeader then status = 'o' end
    reply[length + 1], reply[length + 2], length = status, (algorithm == 4 or tail == '' or status == 'o') and account or account:sub(1, 49), length + 2
    if action ~= 1 and key > 0 then values[key] = value end

    -- A key lives as long as the longest-lived of its periods.
    if final == 1 or periods > 1 then
      local own = algorithm < 5 and timeToLive(now, algorithm, limit, period, burst, at, count, aux, tail, size, used) or 0
      if inCall == 1 or own > ttl then ttl = own end
    end
    -- A key is written even after a refusal, so that none stays without an expiry.
    if final == 1 then
      if algorithm == 5 then
        value = aux > 0 and tail .. pack('<c8dd', ARGV[2], aux, now + ARGV[3]) or tail
        ttl = value ~= '' and tonumber(ARGV[3]) or 0
      elseif action == 2 then
        ttl = slow.longestTimeToLive(value)
      end
      if ttl > 0 then
        write(KEYS[key], value, ttl)
      else
        redis.call('DEL', KEYS[key])
      end
    end

    -- A leaky bucket's used is not a sum of costs, so the next entry must decode it again.
    if algorithm == 2 then account = nil end
    position = nextPosition
    if last == 1 then callStart, callReplyLength, passes, undo = position, length, true, nil end
  end
end
return table.concat(reply)
