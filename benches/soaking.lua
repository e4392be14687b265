-- The soak's load, for sysbench. An SQL error is counted; a wrong answer ends the run.
sysbench.cmdline.options = { accounts = { "rows in the table", 0 } }

local connection, lookup, parameter

local function account()
  return sysbench.rand.uniform(1, sysbench.opt.accounts)
end

local function expect(wanted, sql)
  local found = tonumber((connection:query_row(sql)))
  assert(found == wanted, ("%s gave %s"):format(sql, tostring(found)))
end

local function expect_rows(wanted, result)
  assert(result.nrows == wanted, ("%d rows instead of %d"):format(result.nrows, wanted))
end

local function point()
  local id = account()
  expect(id, "SELECT id FROM accounts WHERE id = " .. id)
end

local function prepared()
  if not lookup then
    local statement = connection:prepare("UPDATE accounts SET visits = visits + 1 WHERE id = ?")
    parameter = statement:bind_create(sysbench.sql.type.INT)
    statement:bind_param(parameter)
    lookup = statement
  end
  parameter:set(account())
  lookup:execute()
end

local function transfer()
  local update = "UPDATE accounts SET balance = balance + %d WHERE id = %d"
  connection:query("BEGIN")
  connection:query(update:format(-7, account()))
  connection:query(update:format(7, account()))
  connection:query("COMMIT")
end

local function new_shape()
  local id = account()
  expect(id, ("SELECT id AS c%d FROM accounts WHERE id = %d"):format(sysbench.rand.unique(), id))
end

local function variable()
  local id = account()
  connection:query("SET @id = " .. id)
  expect(id, "SELECT @id")
end

local function merge()
  expect_rows(200, connection:query("SELECT * FROM accounts ORDER BY id LIMIT 200"))
end

local function gather()
  expect(49, "SELECT COUNT(*) FROM accounts a JOIN accounts b ON b.id = a.id + 1 WHERE a.id <= 50 AND b.id <= 50")
end

local function total()
  expect(0, "SELECT SUM(balance) FROM accounts")
end

local function scan()
  expect_rows(sysbench.opt.accounts, connection:query("SELECT *, REPEAT('x', 200) FROM accounts"))
end

-- Half of the clients keep one session for the whole run.
local function reconnect()
  if sysbench.tid % 2 == 0 then return point() end
  if lookup then lookup:close() end
  lookup = nil
  connection:disconnect()
  connection = sysbench.sql.driver():connect()
end

local shares = {
  [point] = 120, [prepared] = 20, [transfer] = 16, [new_shape] = 20, [variable] = 8,
  [merge] = 4, [gather] = 3, [total] = 2, [scan] = 1, [reconnect] = 6,
}
local mix = {}
for work, share in pairs(shares) do
  for _ = 1, share do table.insert(mix, work) end
end

function thread_init()
  connection = sysbench.sql.driver():connect()
end

function event()
  local is_done, problem = pcall(mix[sysbench.rand.uniform(1, #mix)])
  if is_done then return end
  if type(problem) ~= "table" and not problem:find("SQL") then error(problem) end
  connection:query("ROLLBACK")
end
