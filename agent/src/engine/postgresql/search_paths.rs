//! Maintenance commands run an index's functions with only pg_catalog in the search path, so a function that calls another
//! without its schema fails there, although it works for clients.

use anyhow::Result;

use super::session::{Session, without_detail};

/// The statements that give each such function the search path that its users are likely to have had, and those that take
/// it away again.
pub(super) async fn pin(session: &Session) -> Result<(String, String)> {
    let query = "select coalesce(string_agg(format('alter routine %s set search_path = %s, public, %s;', name, own, others), ''), ''),
                        coalesce(string_agg(format('alter routine %s reset search_path;', name), ''), '')
        from (select pg_proc.oid::regprocedure as name, pronamespace::regnamespace as own
              from pg_proc join pg_language on pg_language.oid = prolang
              where pg_proc.oid >= 16384 and lanname not in ('c', 'internal') and prokind = 'f'
                and coalesce(array_to_string(proconfig, ' '), '') !~ 'search_path='
                and exists (select from pg_depend where refclassid = 'pg_proc'::regclass and refobjid = pg_proc.oid
                                                    and classid = 'pg_class'::regclass)) as functions,
             (select string_agg(quote_ident(nspname), ', ') as others from pg_namespace where nspname !~ '^pg_') as schemas";
    let row = session.query_one(query, &[]).await.map_err(without_detail)?;
    Ok((row.try_get(0)?, row.try_get(1)?))
}
