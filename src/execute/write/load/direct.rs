//! Loading without statements on the logical table: each shard gets its rows as a file, or else in batches.

use std::collections::HashMap;

use super::super::ids::{Given, generated_column};
use super::super::split::watched_columns;
use super::batches::Batches;
use super::records::{Record, Records};
use super::rows::{Row, Sent};
use super::{Load, Progress};
use crate::backend::Setup;
use crate::catalog::{ColumnKind, ShardKey};
use crate::execute::{Executor, Flavour, fetch_warnings};
use crate::sql::Kind;
use crate::sql::literal::Literal;
use crate::transaction::{LinkId, Use};
use crate::wire::Result;

/// How many batches each host is left to work on while the next records are read.
const BATCHES_AHEAD: usize = 8;

pub(super) struct Direct<'a> {
    sent: Sent<'a>,
    /// With its position among the columns.
    key: Option<(usize, &'a ShardKey)>,
    clock: Option<i64>,
    /// `None` if every backend takes local files.
    batches: Option<Batches<'a>>,
    /// By shard.
    prepared: HashMap<usize, u32>,
    /// The statements whose replies are still to be read, each with its shard.
    running: Vec<(LinkId, usize)>,
}

impl<'a> Direct<'a> {
    /// `None` if rows need more than their shard and an id.
    pub async fn new(executor: &Executor, load: &'a Load) -> Result<Option<Self>> {
        let table = &load.table;
        let mut columns: Vec<_> = load.stored_fields().map(|(field, column)| (column, Some(field))).collect();
        let generated = generated_column(table);
        columns.extend(
            generated.filter(|id| columns.iter().all(|(column, _)| column != id)).map(|id| (id, None)),
        );
        let position = |wanted: usize| columns.iter().position(|(column, _)| *column == wanted);
        let key = table
            .key
            .as_ref()
            .filter(|key| !key.kind().is_timestamp() && !table.columns[key.column].is_generated);
        let key = key.and_then(|key| Some((position(key.column)?, key)));
        let is_supplied =
            |&column: &usize| Some(column) == generated || key.is_some_and(|(_, key)| key.column == column);
        let is_possible = load.assignments.is_empty()
            && !table.config.is_in_transit
            && table.parent_keys.is_empty()
            && !columns.is_empty()
            && !load.charset.hides_ascii()
            && (key.is_some() || !table.is_spread())
            && watched_columns(table).iter().all(is_supplied)
            // LAST_INSERT_ID() would be left on the backend.
            && (generated.is_some() || table.auto_increment_column().is_none());
        if !is_possible {
            return Ok(None);
        }
        let (variables, mut takes_files) = (&executor.state.variables, true);
        for shard in &table.shards {
            takes_files &= executor.engine.backends.host(shard.host).info().await?.loads_local_files;
        }
        let sent = Sent { load, id: generated.and_then(position), columns };
        let batches = Batches::new(sent.clone(), variables.dialect, variables.settings(Flavour::default()));
        let clock = executor.state.clock(table.columns.iter().any(|column| column.reads_clock));
        Ok((takes_files || batches.is_some()).then(|| Self {
            batches: batches.filter(|_| !takes_files),
            prepared: HashMap::new(),
            running: Vec::new(),
            sent,
            key,
            clock,
        }))
    }

    /// `false`, with all earlier work finished, if any of the records must go by a statement on the logical table.
    pub async fn send(
        &mut self,
        executor: &mut Executor,
        records: &Records,
        progress: &mut Progress,
    ) -> Result<bool> {
        let Some(rows) = self.distribute(executor, records, progress).await? else {
            return self.settle(executor, 0, progress).await.map(|()| false);
        };
        let table = &self.sent.load.table;
        let rows_of = |shard: usize| &rows[if table.is_global() { 0 } else { shard }][..];
        let shards = (0..table.shards.len()).filter(|&shard| !rows_of(shard).is_empty());
        let Some(size) = self.batches.as_ref().map(|batches| batches.size) else {
            let mut file = Vec::new();
            for shard in shards {
                file.clear();
                self.sent.put_file(rows_of(shard), &mut file);
                self.send_file(executor, shard, &file, progress).await?;
            }
            return Ok(true);
        };
        self.close_statements(executor, |shard| rows_of(shard).is_empty()).await?;
        for shard in shards {
            if rows_of(shard).len() >= size && !self.prepared.contains_key(&shard) {
                self.settle(executor, 0, progress).await?;
                self.prepare(executor, shard).await?;
            }
            let (link, mut rest) = (self.open(executor, shard).await?, rows_of(shard));
            let connection = executor.links.connection(link);
            while let Some(batches) = self.batches.as_ref().filter(|_| !rest.is_empty()) {
                rest = &rest[batches.send(connection, shard, self.prepared.get(&shard).copied(), rest)..];
                // The next statement would clear them before it is known whether there are any.
                connection.send("SHOW WARNINGS");
                self.running.push((link, shard));
            }
            connection.start();
        }
        self.settle(executor, BATCHES_AHEAD, progress).await.map(|()| true)
    }

    pub async fn finish(&mut self, executor: &mut Executor, progress: &mut Progress) -> Result<()> {
        self.settle(executor, 0, progress).await?;
        self.close_statements(executor, |_| true).await
    }

    async fn open(&self, executor: &mut Executor, shard: usize) -> Result<LinkId> {
        let (Executor { engine, state, links }, host) = (executor, self.sent.load.table.shards[shard].host);
        let setup = state.setup(engine, host, Flavour::default());
        let settings = self.batches.as_ref().map_or(setup.settings, |batches| &batches.settings);
        links.open(host, &Setup { clock: self.clock, settings, ..setup }, Use::Write).await
    }

    async fn send_file(
        &mut self,
        executor: &mut Executor,
        shard: usize,
        file: &[u8],
        progress: &mut Progress,
    ) -> Result<()> {
        let (load, link) = (self.sent.load, self.open(executor, shard).await?);
        if let Some(earlier) = self.running.iter().position(|(busy, _)| *busy == link) {
            let earlier = self.running.remove(earlier);
            self.conclude(executor, earlier, progress).await?;
        }
        let sql = format!(
            "LOAD DATA LOCAL INFILE 'rows' {} INTO TABLE {} CHARACTER SET {} \
             FIELDS TERMINATED BY 0x09 ESCAPED BY 0x5c LINES TERMINATED BY 0x0a ({})",
            if load.is_replace { "REPLACE" } else { "IGNORE" },
            load.table.shards[shard].qualified,
            load.charset_name,
            self.sent.names(),
        );
        let sql = executor.state.variables.dialect.charset.encode(&sql);
        executor.links.connection(link).send_file(&sql, file).await?;
        self.running.push((link, shard));
        Ok(())
    }

    /// If the server refuses, as past `max_prepared_stmt_count`, the rows go as text.
    async fn prepare(&mut self, executor: &mut Executor, shard: usize) -> Result<()> {
        let link = self.open(executor, shard).await?;
        let connection = executor.links.connection(link);
        // A load that fails does not close its statements.
        connection.soil();
        if let Some(batches) = &self.batches
            && let Ok(statement) = connection.prepare(batches.statement(shard).as_bytes()).await
        {
            self.prepared.insert(shard, statement.id);
        }
        Ok(())
    }

    async fn close_statements(
        &mut self,
        executor: &mut Executor,
        is_done: impl Fn(usize) -> bool,
    ) -> Result<()> {
        for (shard, id) in self.prepared.extract_if(|&shard, _| is_done(shard)).collect::<Vec<_>>() {
            let link = self.open(executor, shard).await?;
            executor.links.connection(link).close_statement(id);
        }
        Ok(())
    }

    /// Waits until no host has more than `ahead` statements left. The hosts take turns, so that all stay fed.
    async fn settle(&mut self, executor: &mut Executor, ahead: usize, progress: &mut Progress) -> Result<()> {
        let (shards, mut counts) = (&self.sent.load.table.shards, HashMap::new());
        let rank = |each: (LinkId, usize)| {
            (*counts.entry(shards[each.1].host).and_modify(|count| *count += 1).or_insert(1), each)
        };
        let mut ranked: Vec<(usize, _)> = self.running.drain(..).rev().map(rank).collect();
        ranked.sort_by_key(|(left, _)| std::cmp::Reverse(*left));
        for (left, each) in ranked {
            match left > ahead {
                true => self.conclude(executor, each, progress).await?,
                false => self.running.push(each),
            }
        }
        Ok(())
    }

    async fn conclude(
        &self,
        executor: &mut Executor,
        (link, shard): (LinkId, usize),
        progress: &mut Progress,
    ) -> Result<()> {
        let (table, connection) = (&self.sent.load.table, executor.links.connection(link));
        let (completion, has_asked) = (connection.completion().await?, self.batches.is_some());
        let warnings =
            if has_asked || completion.warnings > 0 { fetch_warnings(connection).await? } else { Vec::new() };
        if completion.affected > 0 {
            executor.links.note_write(link, table.shards[shard].node, table.is_global());
        }
        if !table.is_global() || shard == 0 {
            progress.affected += completion.affected;
            let warnings = warnings.into_iter().filter(|_| completion.warnings > 0);
            executor.state.add_diagnostics(completion.warnings.into(), warnings);
        }
        Ok(())
    }

    /// The rows of each shard; a global table uses the first.
    async fn distribute<'r>(
        &self,
        executor: &Executor,
        records: &'r Records,
        progress: &mut Progress,
    ) -> Result<Option<Vec<Vec<Row<'r>>>>> {
        let Sent { load, columns, id } = &self.sent;
        let given_id = |record: Record<'_>| {
            let (column, field) = columns[(*id)?];
            Some(match field.and_then(|field| record.field(field)) {
                Some(id) if id.is_empty() || !id.iter().all(u8::is_ascii_digit) => Given::Other,
                id => executor.given_id(&load.table, column, id.unwrap_or_default()),
            })
        };
        let given: Vec<Given> = records.iter().filter_map(given_id).collect();
        if given.contains(&Given::Other) || records.iter().any(|record| record.width() < load.targets.len()) {
            return Ok(None);
        }
        let ids = executor.generate_ids(&load.table, &given).await?;
        let (first_id, mut ids, mut digits) = (ids.first().copied(), ids.into_iter(), itoa::Buffer::new());
        let mut rows: Vec<Vec<Row<'_>>> = load.table.shards.iter().map(|_| Vec::new()).collect();
        let distributed = records.iter().enumerate().try_for_each(|(index, record)| {
            let id = if given.get(index) == Some(&Given::Nothing) { digits.format(ids.next()?) } else { "" };
            let row = Row { record, id: id.as_bytes().into() };
            let shard = self
                .key
                .map_or(Some(0), |(position, key)| self.shard_of(key, self.sent.cell(&row, position)))?;
            rows[shard].push(row);
            Some(())
        });
        progress.first_id = progress.first_id.or(distributed.and(first_id));
        Ok(distributed.map(|()| rows))
    }

    #[inline]
    fn shard_of(&self, key: &ShardKey, cell: Option<&[u8]>) -> Option<usize> {
        let literal = match cell {
            None => Literal::Null,
            Some(digits @ [b'1'..=b'9', ..])
                if matches!(key.kind(), ColumnKind::Integer { .. })
                    && digits.iter().all(u8::is_ascii_digit) =>
            {
                Literal::Number { negative: false, digits, kind: Kind::Integer }
            }
            Some(bytes) => Literal::String { bytes: bytes.into(), charset: Some(self.sent.load.charset) },
        };
        key.place(&key.stored(&literal)?).ok()
    }
}
