//! An import of more tables than one transaction could lock together with their indexes and sequences.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use shoal_e2e::{Tenant, answer, e2e, ensure_eq, log_in};
use shoal_lab::{PostgresImage, eventually};

use super::Elsewhere;

const TABLES: u32 = 6000;
const PATIENCE: Duration = Duration::from_secs(480);

#[e2e(Full, Namespace)]
async fn six_thousand_tables_are_copied_on_a_stock_plan(tenant: &Tenant) -> Result<()> {
    let (db, external) = (tenant.db("orders"), json!({"secretRef": {"name": "old"}}));
    db.apply(json!({"plan": "postgres-dev", "deletionPolicy": "Delete", "source": {"external": external}})).await?;
    db.ask_user("reports", json!({})).await?;
    let source = Elsewhere::empty(tenant, &PostgresImage::V17.reference(), "").await?;
    let fill = format!(
        "do $$ begin for n in 1..{TABLES} loop
             execute format('create table t%s (id serial primary key, note text); insert into t%1$s default values', n);
             commit;
         end loop; end $$"
    );
    source.session.batch_execute(&fill).await?;
    tenant.put_secret("old", source.secret("shop")).await?;
    eventually("the import is done", PATIENCE, || async {
        let import = db.status().await?["import"].take();
        ensure!(import["stage"] == "Done", "it is {import}");
        Ok(())
    })
    .await?;

    let owned = "select count(*)::text from pg_class where relname ~ '^t[0-9]+$' and pg_has_role(relowner, 'usage')";
    ensure_eq!(db.value(owned).await?, TABLES.to_string());
    db.execute(&format!("insert into t{TABLES} default values")).await?;
    let reports = log_in(&tenant.await_user("reports").await?).await?;
    ensure_eq!(answer(&reports, &format!("select sum(id) from t{TABLES}")).await?, "3");
    Ok(())
}
