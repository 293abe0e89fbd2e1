-- Compares and sets the registry of services, whose first 16 bytes are its revision.
--
--   ARGV[1]  the revision that the node has, or nothing
--   ARGV[2]  a value to store if that is the present one, and
--   ARGV[3]  its life in seconds
--   reply    1 if the revision was the present one, or else the stored value
local stored = redis.call('MGET', KEYS[1])[1] or ''
if stored:sub(1, 16) ~= ARGV[1] then return stored end
if ARGV[2] then redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3]) end
return 1
