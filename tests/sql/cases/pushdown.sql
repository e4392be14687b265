-- A filter outside a derived table, on a group key and on an aggregate
SELECT * FROM (SELECT customer_id, COUNT(*) AS n FROM orders GROUP BY customer_id) t WHERE customer_id IN (8, 21, 41);
SELECT * FROM (SELECT MAX(id) AS id FROM orders GROUP BY status) t WHERE id < 2000;
SELECT * FROM (SELECT order_id, SUM(qty) AS n FROM order_items GROUP BY order_id) t WHERE order_id = 0;

-- It stays outside a LIMIT, a window and a rollup
SELECT * FROM (SELECT id FROM customers ORDER BY id LIMIT 5) t WHERE id = 20;
SELECT * FROM (SELECT id, RANK() OVER (ORDER BY id) AS place FROM customers) t WHERE id = 20;
SELECT * FROM (SELECT id, COUNT(*) AS n FROM customers GROUP BY id WITH ROLLUP) t WHERE id = 20 OR id IS NULL;

-- A common table with two readers keeps the rows of both
WITH c AS (SELECT id, name FROM customers) SELECT a.name, b.name FROM c a, c b WHERE a.id = 1 AND b.id = 2;

-- A filter on the padded side of a derived table's join
SELECT * FROM (SELECT c.id, o.id AS bought FROM customers c LEFT JOIN orders o ON o.customer_id = c.id) t WHERE bought = 1;
SELECT c.id, t.n FROM customers c LEFT JOIN (SELECT customer_id, COUNT(*) AS n FROM orders GROUP BY customer_id) t
  ON t.customer_id = c.id AND t.customer_id < 10 WHERE c.id < 20;

-- A join condition that every branch of an OR repeats, and one that a branch lacks
SELECT c.id, o.id FROM customers c, orders o
  WHERE o.customer_id = c.id AND c.name = 'noor' AND o.total > 100 OR c.id = o.customer_id AND c.name = 'jose';
SELECT c.id, o.id FROM customers c, orders o WHERE o.customer_id = c.id AND c.name = 'noor' OR o.id = 1 AND c.id = 2;

-- Text compared with numbers implies no filter on the text it is joined to
SELECT c.id, d.uuid FROM customers c JOIN devices d ON d.customer_id = c.id WHERE c.id BETWEEN '1' AND 20;
SELECT a.id, b.id FROM customers a JOIN customers b ON a.name = b.name WHERE a.name BETWEEN 'n' AND 5 AND a.id < 3;

-- Lists of keys with NULL, other spellings and keys of no shard
SELECT id FROM customers WHERE id IN (1, '2', 3.0, 4.5, NULL, -7, '5x');
SELECT id FROM orders WHERE id IN (0, 1936, 99999999);
SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.id IN (0, 1, 1936) WHERE c.id IN (41, 21, 54, 2);

-- HAVING on whole groups
SELECT c.id FROM customers c WHERE c.id IN (SELECT order_id FROM order_items GROUP BY order_id HAVING SUM(qty) > 5);
SELECT * FROM (SELECT order_id FROM order_items GROUP BY order_id HAVING COUNT(DISTINCT sku) > 2 AND COUNT(*) > 2) t
  JOIN settings s ON s.num < t.order_id;

-- Staged JSON is still JSON
SELECT JSON_OBJECT('p', c.profile, 'o', o.id) FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.id < 50;

-- An alias that hides a column
-- ordered
SELECT -id AS id FROM customers ORDER BY id LIMIT 3;
SELECT id % 3 AS region_id, COUNT(*) FROM customers GROUP BY 1 HAVING region_id > 0 ORDER BY region_id;
SELECT c.id AS total, o.total AS id FROM customers c JOIN orders o ON o.customer_id = c.id ORDER BY id, total LIMIT 5;

-- An aggregate of the outer query, written in a subquery
SELECT region_id, (SELECT COUNT(*) FROM orders o WHERE o.id < MAX(c.id)) FROM customers c GROUP BY region_id;

-- COUNT and AVG in a sorted operand of UNION ALL
(SELECT COUNT(*) AS n, AVG(total) FROM orders GROUP BY status ORDER BY n, 2 LIMIT 1, 3) UNION ALL SELECT 0, 0;

-- A full-text match and an invisible column beside a star, in a join across shards
CREATE TABLE essays (who BIGINT PRIMARY KEY, body VARCHAR(40), mark INT INVISIBLE, FULLTEXT (body));
INSERT INTO essays (who, body, mark) VALUES (8, 'green tea', 1), (21, 'black coffee', 2), (41, 'green beans', 3);
SELECT e.*, e.mark, MATCH (body) AGAINST ('green' IN BOOLEAN MODE) > 0 AS hit, o.id FROM essays e JOIN orders o ON o.customer_id = e.who;
SELECT e.who, o.id FROM essays e JOIN orders o ON o.customer_id = e.who WHERE MATCH (body) AGAINST ('coffee') OR o.id = 0;
DROP TABLE essays;

-- No whole number equals an average with a fraction
SELECT id FROM customers WHERE id = (SELECT AVG(id) FROM visits WHERE id IN (1, 2));
SELECT c.id FROM customers c JOIN (SELECT AVG(id) AS mean FROM visits WHERE id IN (1, 2)) t ON c.id = t.mean;
SELECT c.id FROM customers c JOIN orders o ON c.id = o.id + 0.5 WHERE o.id = 1;

-- Distinct groups with an average and text
SELECT DISTINCT MIN(sku), AVG(qty * 2), SUM(line_no) FROM order_items GROUP BY order_id HAVING COUNT(*) = 1 AND MIN(sku) LIKE 'TEA-1%';

-- EXISTS in the condition of an outer join
SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id
  AND EXISTS (SELECT * FROM events e RIGHT JOIN visits v ON e.id = v.id WHERE v.id = o.id AND e.kind <> NULLIF(e.kind, 'view'))
  WHERE o.id <=> c.region_id OR o.id IS NULL;

-- Distinct counts of groups that HAVING chooses
SELECT DISTINCT COUNT(*), MIN(line_no) FROM order_items GROUP BY qty, price HAVING MAX(order_id) <> 0;

-- An offset past the one distinct row of a join with no match
SELECT DISTINCT o.total FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.total > 1e9 ORDER BY 1 LIMIT 1, 7;

-- ALL over an empty outer join
SELECT COUNT(*) FROM customers WHERE id <= ALL (SELECT 1.00 FROM visits v RIGHT JOIN orders o ON o.id = v.id WHERE o.total > 1e9);

-- The shards join the tables that are placed alike, although another is not
SELECT * FROM orders o JOIN order_items i ON i.order_id = o.id JOIN customers c ON c.id = o.customer_id WHERE qty > 2;
SELECT c.*, i.id, status FROM customers c, order_items i, orders o WHERE o.id = order_id AND c.id = customer_id AND total > price * 9;
SELECT name, COUNT(i.id) FROM customers c JOIN orders o ON o.customer_id = c.id
  LEFT JOIN order_items i ON i.order_id = o.id AND i.qty > 2 GROUP BY c.id, name;
SELECT o.id, name FROM orders o LEFT JOIN order_items i ON i.order_id = o.id LEFT JOIN customers c ON c.id = i.qty WHERE i.id IS NULL;
SELECT o.id, c.id FROM orders o, order_items i JOIN customers c ON c.id = i.qty WHERE o.id = i.order_id AND o.id < 50;
SELECT o.id, c.id, v.id FROM orders o JOIN visits v ON v.id = o.id, order_items i JOIN customers c ON c.id = i.qty WHERE o.id = i.order_id;

-- The first rows of such a join
-- ordered
SELECT i.id, c.name FROM orders o JOIN order_items i ON i.order_id = o.id LEFT JOIN customers c ON c.id = o.customer_id
  ORDER BY o.total DESC, i.id LIMIT 2, 5;

-- _rowid is the integer key
SELECT c._rowid, o._rowid + 1, o._ROWID AS n FROM customers c JOIN orders o ON o.customer_id = c._rowid WHERE o._rowid < 90;
SELECT o._rowid, i._rowid FROM orders o JOIN order_items i ON i.order_id = o._rowid JOIN customers c ON c._rowid = o.customer_id;
SELECT _rowid, RANK() OVER (ORDER BY _rowid DESC) FROM customers WHERE _rowid IN (1, 2, 3) ORDER BY _rowid;
SELECT * FROM (SELECT _rowid, COUNT(*) FROM customers GROUP BY _rowid HAVING _rowid < 9) t JOIN orders o ON o.customer_id = t._rowid;
-- error
SELECT _rowid FROM customers c JOIN orders o ON o.customer_id = c.id;
-- error
SELECT d._rowid FROM devices d JOIN orders o ON o.customer_id = d.customer_id;

-- A star under EXISTS that HAVING or DISTINCT reads
SELECT id FROM settings s JOIN regions ON id = num WHERE EXISTS (SELECT DISTINCT * FROM visits v WHERE v.id > s.num LIMIT 5, 1);
SELECT id FROM regions WHERE EXISTS (SELECT *, qty FROM orders JOIN order_items ON order_id = orders.id HAVING qty > 1);

-- A column's default, in a join across shards and in one on them
SELECT DEFAULT(a.owner), DEFAULT(c.state), a.id FROM accounts a JOIN carts c ON c.account_id = a.id;
SELECT DEFAULT(state), RANK() OVER (ORDER BY line_no) FROM carts JOIN cart_lines ON cart_id = id;

-- A rollup belongs to GROUP BY
-- error
SELECT status, COUNT(*) FROM orders GROUP BY status ORDER BY status WITH ROLLUP;

-- Groups and distinct values of long text under a Unicode collation
SELECT COUNT(*), MIN(id) FROM customers GROUP BY CONCAT(surname, REPEAT('é', 60));
SELECT COUNT(*) FROM (SELECT DISTINCT CONCAT(surname, REPEAT('é', 60)) FROM customers) t;
SELECT DISTINCT CONCAT(LOWER(surname), REPEAT('é', 60)) FROM customers WHERE id < 4;
