-- Counts the live nodes in a set that heartbeat.lua keeps or, given a node in ARGV[2],
-- returns when that one stops counting. ARGV[1] is 1 if Redis's clock may be read. If not,
-- the set expires with its last node.
if ARGV[1] == '1' then
  local clock = redis.call('TIME')
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', clock[1] * 1000 + math.floor(clock[2] / 1000))
end
-- This reads a score, and needs no right beyond a heartbeat's.
if ARGV[2] ~= '' then return tonumber(redis.call('ZADD', KEYS[1], 'XX', 'INCR', 0, ARGV[2]) or 0) end
return redis.call('ZCARD', KEYS[1])
