//! Tables of random shape, and random changes to them.

use super::{
    Dice,
    columns::{LONG_TEXT_TYPE, TYPES, Type},
};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    Partitioned,
    /// It has a child by inheritance, which holds some of its rows.
    Inherited,
}

struct Column {
    name: String,
    of: &'static Type,
    indexes: Vec<String>,
}

/// Besides `columns`, it has the integers `id` and `kind`, which are its key if it has one.
struct Table {
    name: String,
    /// Its partitions and children are named after this, which a rename leaves alone.
    stem: String,
    shape: Shape,
    has_key: bool,
    columns: Vec<Column>,
    last_id: u32,
}

struct Schema {
    dice: Dice,
    tables: Vec<Table>,
    names: u32,
    script: String,
}

/// The statements of one round. The earlier rounds are generated again, to know what exists.
pub(super) fn statements(seed: u64, round: u32) -> String {
    let mut schema = Schema { dice: Dice::new(seed, "tables"), tables: Vec::new(), names: 0, script: String::new() };
    for round in 0..=round {
        schema.script.clear();
        for _ in 0..schema.dice.number(if round == 0 { 2..=4 } else { 0..=1 }) {
            schema.create_table();
        }
        for _ in 0..schema.dice.number(6..=16) {
            let index = schema.dice.index(schema.tables.len());
            let mut table = schema.tables.swap_remove(index);
            if schema.tables.len() > 2 && schema.dice.chance(3) {
                schema.emit(&format!("drop table {} cascade", table.name));
                continue;
            }
            match schema.dice.chance(45) {
                true => schema.change_rows(&mut table),
                false => schema.change_definition(&mut table),
            }
            schema.tables.push(table);
        }
    }
    schema.script
}

impl Schema {
    fn emit(&mut self, template: &str) {
        self.script += &(self.dice.expand(template) + ";\n");
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        let odd = self.dice.pick(&["", "", "", " Mixed", "; --", "\"\"", "é"]);
        format!("\"{stem}{}{odd}\"", self.names)
    }

    fn column(&mut self) -> Column {
        Column { name: self.name("c"), of: self.dice.pick(TYPES), indexes: Vec::new() }
    }

    fn create_table(&mut self) {
        let shape = *self.dice.pick(&[Shape::Plain, Shape::Plain, Shape::Partitioned, Shape::Inherited]);
        let columns: Vec<Column> = (0..self.dice.number(1..=7)).map(|_| self.column()).collect();
        let (name, has_key, stem) = (self.name("t"), self.dice.chance(70), format!("part{}", self.names));
        let listed: String = columns.iter().map(|column| format!(", {} {}", column.name, column.of.sql)).collect();
        let key = if has_key { ", primary key (id, kind)" } else { "" };
        let body = format!("{name} (id integer not null, kind integer not null check (kind >= 0){listed}{key})");
        let partition = |number: u32| format!("create table {stem}_{number} partition of {name}");
        let (first, second, rest) = (partition(1), partition(2), partition(3));
        self.emit(&match shape {
            Shape::Plain => format!(
                "create <<unlogged |  |  |  | >> table {body}
                 <<with (fillfactor = 30) | with (toast_tuple_target = 128, autovacuum_enabled = off) | >>"
            ),
            Shape::Inherited => format!(
                "create table {body};
                 create table {stem}_1 (extra text default 'child' <<, check (id > 0) no inherit | >>) inherits ({name})"
            ),
            Shape::Partitioned => format!(
                "create table {body} partition by <<
                 range (id); {first} for values from (minvalue) to (40); {second} for values from (40) to (200); {rest} default |
                 hash (id); {first} for values with (modulus 2, remainder 0); {second} for values with (modulus 2, remainder 1) |
                 list (kind); {first} for values in (0, 1); {second} default partition by range (id);
                     create table {stem}_3 partition of {stem}_2 for values from (minvalue) to (maxvalue)>>"
            )
            .replace(" |\n", " | \n"),
        });
        let mut table = Table { name, stem, shape, has_key, columns, last_id: 0 };
        // Some indexes are built from rows, and others get their rows one by one.
        self.create_index(&mut table);
        self.insert(&mut table);
        for _ in 0..self.dice.number(0..=3) {
            self.create_index(&mut table);
        }
        self.tables.push(table);
    }

    /// The list of columns and the query for some new rows.
    fn new_rows(&mut self, table: &mut Table) -> String {
        let first = table.last_id + 1;
        table.last_id += *self.dice.pick(&[1, 30, 120, 500]);
        let names: String = table.columns.iter().map(|column| format!(", {}", column.name)).collect();
        let value = |column: &Column| format!(", case when n % 13 > 0 then {} end", column.of.value());
        let values: String = table.columns.iter().map(value).collect();
        format!("(id, kind{names}) select n, n % 4{values} from generate_series({first}, {}) as n", table.last_id)
    }

    fn insert(&mut self, table: &mut Table) {
        let is_for_child = table.shape == Shape::Inherited && self.dice.chance(50);
        let target = if is_for_child { format!("{}_1", table.stem) } else { table.name.clone() };
        let rows = self.new_rows(table);
        self.emit(&format!("insert into {target} {rows}"));
    }

    /// Its comment tells the description which query to ask of it.
    fn create_index(&mut self, table: &mut Table) {
        let (name, chosen) = (self.name("i"), self.dice.index(table.columns.len()));
        let column = &mut table.columns[chosen];
        let Some((definition, condition)) = column.of.index(&column.name, &mut self.dice) else { return };
        let manner = if table.shape == Shape::Partitioned { "" } else { "<<concurrently |  | >>" };
        column.indexes.push(name.clone());
        self.emit(&format!("create index {manner} {name} on {} using {definition}", table.name));
        self.emit(&format!("comment on index {name} is $probe$probe: {condition}$probe$"));
    }

    fn change_rows(&mut self, table: &mut Table) {
        let (name, column) = (table.name.clone(), self.dice.pick(&table.columns));
        let some = "id % <<2 | 3 | 7>> = <<0 | 1>>";
        let set = format!("{} = (select {} from (select id + 5) as given (n))", column.name, column.of.value());
        let statement = match self.dice.number(0..=9) {
            0 => format!("update {name} set {set} where {some}"),
            // This moves rows between partitions.
            1 => format!("update {name} set kind = kind + 1 where {some}"),
            2 => format!("delete from {name} where <<{some} | id > {}>>; vacuum {name}", table.last_id / 2),
            3 => format!("<<truncate {name} | delete from {name}>>; insert into {name} {}", self.new_rows(table)),
            4 => format!("begin; truncate {name}; insert into {name} {}; rollback", self.new_rows(table)),
            5 => format!(
                "begin; select count(*) from (select from {name} for key share) as locked;
                 savepoint undone; delete from {name} where {some}; rollback to undone;
                 savepoint kept; update {name} set {set} where {some}; commit"
            ),
            6 => format!(
                "merge into {name} using generate_series(1, 50) as wanted on id = wanted
                 when matched and kind = 2 then delete when matched then update set {set}"
            ),
            7 if table.has_key => {
                let rows = self.new_rows(table);
                format!(
                    "insert into {name} {rows}; insert into {name} {rows}
                     on conflict (id, kind) do <<nothing | update set kind = excluded.kind>>"
                )
            }
            _ => return self.insert(table),
        };
        self.emit(&statement);
    }

    fn change_definition(&mut self, table: &mut Table) {
        let (name, chosen) = (table.name.clone(), self.dice.index(table.columns.len()));
        let column = table.columns[chosen].name.clone();
        let statement = match self.dice.number(0..=11) {
            0 => {
                let added = self.column();
                let statement = format!("alter table {name} add {} {}", added.name, added.of.sql);
                table.columns.push(added);
                statement
            }
            // A constant default is kept in the catalog, and a volatile one rewrites the table.
            1 => format!(
                "alter table {name} add {} <<text default 'late' | bigint not null default 7 | uuid default gen_random_uuid()
                 | integer generated always as (id * 2 + kind) stored>>",
                self.name("c")
            ),
            2 if table.columns.len() > 1 => {
                table.columns.remove(chosen);
                format!("alter table {name} drop {column}")
            }
            3 => {
                let changed = &mut table.columns[chosen];
                changed.of = &LONG_TEXT_TYPE;
                let drops: String = changed.indexes.drain(..).map(|index| format!("drop index {index}; ")).collect();
                format!(
                    "{drops}alter table {name} alter {column} type text using {column}::text;
                     alter table {name} alter {column} set <<storage external | storage main | compression $LZ4>>"
                )
            }
            4 => {
                table.name = self.name("t");
                format!("alter table {name} rename to {}", table.name)
            }
            5 => format!("<<vacuum full | vacuum (freeze, analyze) | analyze | reindex table | reindex table concurrently>> {name}"),
            6 if table.shape == Shape::Plain => format!("alter table {name} set <<logged | logged | unlogged>>"),
            6 if table.shape == Shape::Inherited => {
                format!("alter table {0}_1 no inherit {name}; alter table {0}_1 inherit {name}", table.stem)
            }
            7 if table.shape != Shape::Partitioned => {
                let index = self.name("i");
                format!("create index {index} on {name} (kind, id desc); cluster {name} using {index}")
            }
            8 => format!("alter table {name} <<replica identity full | alter {column} set statistics 7 | alter {column} set (n_distinct = -0.5)>>"),
            9 => format!("comment on column {name}.{column} is <<E'two\\nlines' | 'it''s é' | null>>"),
            _ => return self.create_index(table),
        };
        self.emit(&statement);
    }
}
