-- For wrk: each request is one new intent, with an id that makes it safe to retry.
local peer, count, prefix = false, 0, ""

function init(args)
  peer, prefix = args[1] == "tenbri", args[2]
  wrk.headers["Authorization"] = "Bearer " .. os.getenv("TOKEN")
  wrk.headers["Content-Type"] = "application/json"
end

function request()
  count = count + 1
  local id = string.format("%s%012d", prefix, count)
  if peer then
    wrk.headers["Idempotency-Key"] = id
    return wrk.format("POST", nil, nil,
      '{"action":{"type":"issue_refund","target":"stripe:ch_' .. count .. '"},"subject":"subj:c_81"}')
  end
  return wrk.format("POST", nil, nil,
    '{"kind":"intent","id":"' .. id .. '","action":"issue_refund","target":"stripe:ch_' .. count ..
    '","subject":"c_81","args":{"amount":42.5,"reason":"damaged item"}}')
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate":%f,"p99":%f,"errors":%d}', summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e6, errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
