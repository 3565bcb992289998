-- Argo CD's health of any NovaCraft resource, which it passes as `obj`.
-- luacheck: read globals obj

---@alias Condition {type: string, status: string, message: string?}
---@type {observedGeneration: integer?, release: table?, conditions: Condition[]?}
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the operator to see this spec" }
end

---@type table<string, {status: string, message: string?}>
local conditions = { Ready = {}, Stalled = {} }
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

---@type {phase: string?}
local release = status.release or {}
if conditions.Stalled.status == "True" then
  return { status = "Degraded", message = conditions.Stalled.message }
elseif obj.spec.paused or obj.spec.suspended or status.phase == "Hibernated" or release.phase == "Paused" then
  return { status = "Suspended", message = conditions.Ready.message }
elseif conditions.Ready.status == "True" then
  return { status = "Healthy", message = conditions.Ready.message }
end
return { status = "Progressing", message = conditions.Ready.message }
