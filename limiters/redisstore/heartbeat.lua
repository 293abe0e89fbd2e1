-- Notes that a node lives, and counts the live nodes.
--
--   KEYS     the nodes, and their epoch
--   ARGV[1]  the node's id
--   ARGV[2]  for how many more milliseconds it counts as live
--   ARGV[3]  its estimate of the time, in milliseconds
--   ARGV[4]  1 to try Redis's clock
--   ARGV[5]  a new epoch, of 8 bytes, in case there is none
--   reply    the number of nodes, the time, 1 if that is Redis's, and the epoch
--
-- An epoch lasts as long as Redis's data. With it is stored the latest time that a node
-- has given, so that nodes which cannot have Redis's clock follow the foremost of their own.
local stored = redis.call('MGET', KEYS[2])[1] or ''
local epoch, latest = #stored > 8 and stored:sub(1, 8) or ARGV[5], tonumber(stored:sub(9)) or 0
local clock = ARGV[4] == '1' and redis.pcall('TIME') or {}
local now = clock[1] and clock[1] * 1000 + math.floor(clock[2] / 1000) or math.max(tonumber(ARGV[3]), latest)
-- A server that is out of memory refuses a script only if its first write adds something.
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
-- These were written before the clock was set back.
redis.call('ZREMRANGEBYSCORE', KEYS[1], now + 2 * ARGV[2], '+inf')
redis.call('EXPIRE', KEYS[1], math.ceil(ARGV[2] / 1000))
redis.call('SET', KEYS[2], epoch .. string.format('%d', now), 'EX', 86400)
return {redis.call('ZCARD', KEYS[1]), now, clock[1] and 1 or 0, epoch}
