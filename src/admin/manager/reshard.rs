//! The commands through which `mycat-rs reshard` and `verify --fix` move rows inside the proxy.

use super::commands::{Answer, Request};
use super::table::{Table, row};
use crate::admin::reshard::Errand;
use crate::wire::{ErrorKind, Result, SqlError};

pub async fn start(request: Request<'_>) -> Result<Answer> {
    begin(request, Errand::Reshard)
}

pub async fn fix(request: Request<'_>) -> Result<Answer> {
    begin(request, Errand::Fix)
}

fn begin(request: Request<'_>, errand: Errand) -> Result<Answer> {
    let number = request.proxy.start_reshard(errand, owners_number(request)?.filter(|&rate| rate > 0));
    Ok(Answer::Rows(Table::new("NUMBER", [row![number]])))
}

pub async fn watch(request: Request<'_>) -> Result<Answer> {
    let snapshot = request.proxy.watch_reshard(owners_number(request)?.unwrap_or(0))?;
    Ok(Answer::Rows(Table::new("STATE", [row![serde_json::json!(snapshot).to_string()]])))
}

/// The command's argument, if it comes from the account that runs the server.
fn owners_number(request: Request<'_>) -> Result<Option<u64>> {
    let refusal = SqlError::new(ErrorKind::ER_SPECIFIC_ACCESS_DENIED_ERROR, "Run `mycat-rs reshard` instead");
    request.user.is_none().then(|| request.argument.parse().ok()).ok_or(refusal)
}
