-- Children follow a value from one parent to the next, with their own children
CREATE TABLE invoices (id INT PRIMARY KEY, number INT, UNIQUE (number));
CREATE TABLE fees (id INT PRIMARY KEY, number INT, KEY (number));
CREATE TABLE refunds (id INT PRIMARY KEY, fee INT, KEY (fee));
INSERT INTO invoices VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO fees VALUES (1, 10), (2, 10), (3, 20), (4, 30);
INSERT INTO refunds VALUES (1, 1), (2, 3), (3, 4);
UPDATE invoices SET number = 11 WHERE id = 1;
UPDATE invoices SET number = 10 WHERE id = 2;
SELECT * FROM invoices JOIN fees USING (number) LEFT JOIN refunds ON refunds.fee = fees.id;
UPDATE invoices SET number = number - 10 WHERE id = 3;
SELECT * FROM invoices JOIN fees USING (number) LEFT JOIN refunds ON refunds.fee = fees.id;

-- A new parent takes the children of a deleted one, however it comes by its value
DELETE FROM invoices;
INSERT INTO invoices VALUES (4, 10), (5, 19.6), (6, 15 * 2);
SELECT * FROM invoices JOIN fees USING (number) LEFT JOIN refunds ON refunds.fee = fees.id;
DELETE FROM invoices;
INSERT INTO invoices SELECT id + 1, number FROM fees WHERE id > 1;
SELECT * FROM invoices JOIN fees USING (number) LEFT JOIN refunds ON refunds.fee = fees.id;
TRUNCATE TABLE invoices;
REPLACE INTO invoices (id, number) VALUES (10, id), (11, '20'), (12, 29);
INSERT INTO invoices VALUES (12, 0) ON DUPLICATE KEY UPDATE number = number + 1;
SELECT * FROM invoices JOIN fees USING (number) LEFT JOIN refunds ON refunds.fee = fees.id;
DELETE FROM fees WHERE id = 1;
INSERT INTO fees VALUES (1, 30);
SELECT * FROM fees JOIN refunds ON refunds.fee = fees.id;

-- A row that is not inserted takes no children, and a rollback returns them
DELETE FROM invoices WHERE number = 10;
INSERT IGNORE INTO invoices VALUES (11, 10);
BEGIN;
INSERT INTO fees VALUES (5, 20);
DELETE FROM invoices WHERE number = 20;
INSERT INTO invoices VALUES (21, 20);
SELECT * FROM invoices JOIN fees USING (number);
ROLLBACK;
SELECT * FROM invoices JOIN fees USING (number);

-- A parentKey that is not unique joins all its rows
ALTER TABLE invoices DROP KEY number;
INSERT INTO invoices VALUES (1, 30), (2, 20);
INSERT INTO fees VALUES (6, 20), (7, 30);
SELECT * FROM invoices JOIN fees USING (number);
SELECT number, COUNT(*) FROM invoices GROUP BY number;
SELECT number, COUNT(*) FROM fees GROUP BY number;
SELECT a.id, b.id FROM fees a JOIN fees b USING (number);
DROP TABLE refunds, fees, invoices;
