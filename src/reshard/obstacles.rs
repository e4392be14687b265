//! What makes it unsafe or impossible to move a table's rows.

use mysql_async::Value;

use super::job::Job;
use crate::catalog::{ColumnKind, Definition, INTERNAL_PREFIX};
use crate::layout::{Cluster, Subject, concurrently};
use crate::sql::literal::quote_name;
use crate::wire::{ErrorKind, Result};

/// Each with its cure. It changes nothing.
pub async fn obstacles(cluster: &Cluster, job: &Job) -> Result<Vec<String>> {
    let checks = (0..job.subject.sites.len()).map(|site| of_site(cluster, job, site));
    let mut found = concurrently(checks.collect()).await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    found.extend(unlike_definitions(cluster, &job.subject).await?);
    Ok(found)
}

async fn of_site(cluster: &Cluster, job: &Job, site: usize) -> Result<Vec<String>> {
    let (table, here) = (job.table(site), &job.subject.sites[site]);
    if !here.exists && !job.subject.is_kept(site) {
        return Ok(Vec::new());
    }
    let (database, host) = (quote_name(&table.database), &cluster.config.host(table.host).name);
    let grant =
        |what: &str| format!("run GRANT {what} ON {database}.* TO the backend account of dataHost {host}");
    let mut connection = match cluster.connect(table).await {
        Err(error) if error.is(ErrorKind::ER_BAD_DB_ERROR) => {
            return Ok(vec![format!(
                "the database of {} is missing; run CREATE DATABASE {database} on dataHost {host}",
                here.label
            )]);
        }
        Err(error) if error.is(ErrorKind::ER_DBACCESS_DENIED_ERROR) => {
            return Ok(vec![format!(
                "the database of {} is closed to the proxy; create it if need be, and {}",
                here.label,
                grant("ALL")
            )]);
        }
        other => other?,
    };
    let (mut found, name) = (Vec::new(), &table.qualified);
    // Preparing a statement checks its privileges without running it.
    for (privilege, statement) in [
        ("CREATE", format!("CREATE TABLE {database}._mycat_rs_probe (id INT PRIMARY KEY)")),
        ("INSERT", format!("INSERT INTO {name} VALUES ()")),
        ("DELETE", format!("DELETE FROM {name}")),
    ] {
        match connection.describe(statement.as_bytes()).await {
            Err(error) if error.is(ErrorKind::ER_TABLEACCESS_DENIED_ERROR) => {
                found.push(format!(
                    "the {privilege} privilege is missing on {}; {}",
                    here.label,
                    grant(privilege)
                ));
            }
            _ => {}
        }
    }
    drop(connection);
    if here.exists {
        found.extend(side_effects(cluster, job, site).await?);
    }
    Ok(found)
}

/// A move is a DELETE and an INSERT in one transaction, and must be nothing more.
async fn side_effects(cluster: &Cluster, job: &Job, site: usize) -> Result<Vec<String>> {
    let (table, here) = (job.table(site), &job.subject.sites[site].label);
    let [database, name] = [&table.database, &table.name].map(|text| Value::from(text).as_sql(false));
    // A new shard would lack even a trigger that no move fires.
    let is_growing = !job.subject.missing().is_empty();
    let questions = [
        (
            format!(
                "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = {database} \
                 AND event_object_table = {name} AND (event_manipulation <> 'UPDATE' OR {is_growing}) \
                 AND INSTR(trigger_name, '{INTERNAL_PREFIX}') <> 1"
            ),
            "the trigger",
            "drop it, and create it again afterwards",
        ),
        (
            format!(
                "SELECT constraint_name FROM information_schema.referential_constraints \
                 WHERE constraint_schema = {database} AND {name} IN (table_name, referenced_table_name)"
            ),
            "the foreign key",
            "drop it, and add it again afterwards",
        ),
        (
            format!(
                "SELECT IF(table_type = 'BASE TABLE', engine, table_type) FROM information_schema.tables \
                 LEFT JOIN information_schema.engines USING (engine) WHERE table_schema = {database} \
                 AND table_name = {name} AND (table_type <> 'BASE TABLE' OR xa <> 'YES')"
            ),
            "its being",
            "make it a plain InnoDB table",
        ),
    ];
    let mut found = Vec::new();
    for (question, what, cure) in questions {
        let names = cluster.texts(table, &question).await?.into_iter().flatten().flatten();
        found.extend(names.map(|name| format!("{what} {name} on {here} makes moving rows unsafe; {cure}")));
    }
    Ok(found)
}

/// The shards whose columns or keys are not those of the model.
pub async fn unlike_definitions(cluster: &Cluster, subject: &Subject) -> Result<Vec<String>> {
    let (sites, model) = (subject.existing(), outline(&subject.definition));
    let reads = sites.iter().map(|&site| cluster.definition(&subject.sites[site].table));
    let mut found = Vec::new();
    for (&site, definition) in sites.iter().zip(concurrently(reads.collect()).await) {
        let own = outline(&definition?);
        let (here, there) = (&subject.sites[site].label, &subject.sites[subject.model].label);
        let difference = match (
            own.iter().find(|part| !model.contains(part)),
            model.iter().find(|part| !own.contains(part)),
        ) {
            (Some(part), _) => format!("only {here} has {part}"),
            (None, Some(part)) => format!("only {there} has {part}"),
            (None, None) => continue,
        };
        found.push(format!("its definition on {here} differs from that on {there}: {difference}; make them alike with ALTER TABLE"));
    }
    Ok(found)
}

/// A line for each column and key, without what servers merely print differently.
fn outline(definition: &Definition) -> Vec<String> {
    let columns = definition.columns.iter().zip(1..).map(|(column, position)| {
        let declared = match (column.kind, column.declared.split_once('('), column.declared.split_once(')')) {
            (ColumnKind::Integer { .. }, Some((name, _)), Some((_, rest))) => format!("{name}{rest}"),
            _ => column.declared.clone(),
        };
        let parts = [
            Some(format!("column {position} {} {declared}", quote_name(&column.name))),
            column.collation.as_ref().map(|name| format!("COLLATE {}", name.replace("utf8mb3", "utf8"))),
            (!column.is_nullable).then(|| "NOT NULL".to_owned()),
            column
                .default
                .as_ref()
                .filter(|_| !column.has_computed_default)
                .map(|value| format!("DEFAULT {value:?}")),
            column.is_auto_increment.then(|| "AUTO_INCREMENT".to_owned()),
            column.is_generated.then(|| "GENERATED".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
    let keys = definition.indexes.iter().map(|index| {
        let names: Vec<String> =
            index.columns.iter().map(|&column| quote_name(&definition.columns[column].name)).collect();
        format!("{}KEY ({})", if index.is_unique { "UNIQUE " } else { "" }, names.join(","))
    });
    columns.chain(keys).collect()
}
