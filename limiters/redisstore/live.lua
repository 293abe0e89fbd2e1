-- Counts the live nodes in a set that heartbeat.lua keeps: all, or only the node ARGV[2].
-- ARGV[1] is 1 if Redis's clock may be read. If not, the set expires with its last node.
if ARGV[1] == '1' then
  local clock = redis.call('TIME')
  redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', clock[1] * 1000 + math.floor(clock[2] / 1000))
end
-- This reads a score, and needs no right beyond a heartbeat's.
if ARGV[2] ~= '' then return redis.call('ZADD', KEYS[1], 'XX', 'INCR', 0, ARGV[2]) and 1 or 0 end
return redis.call('ZCARD', KEYS[1])
