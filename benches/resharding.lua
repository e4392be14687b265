-- Point selects, for sysbench. They end within a second once the file `stop` is in the working folder.
sysbench.cmdline.options = { table_size = { "Number of rows", 1 } }

local connection, checked

function thread_init()
  connection = sysbench.sql.driver():connect()
end

function event()
  if os.time() ~= checked then
    checked = os.time()
    if io.open("stop") then
      return true
    end
  end
  local id = sysbench.rand.uniform(1, sysbench.opt.table_size)
  assert(connection:query("SELECT c FROM sbtest1 WHERE id = " .. id).nrows == 1, "a row is missing")
end
