//! The column types of random tables, and the indexes that suit each.

use super::Dice;

/// An index's definition after `using`, and a condition that it can answer. `$C` is the column and `$V` one of its values.
type Index = (&'static str, &'static str);

pub(super) struct Type {
    pub(super) sql: &'static str,
    /// A value for the integer `n`.
    value: &'static str,
    indexes: &'static [&'static [Index]],
}

const BTREE: &[Index] = &[
    ("btree ($C <<asc | desc | nulls first | desc nulls last>>)", "$C >= $V"),
    ("btree ($C) include (id) with (<<fillfactor = 50 | deduplicate_items = off>>)", "$C < $V"),
    ("btree (kind, $C) where id > 5", "kind = 1 and $C <= $V and id > 5"),
];
const HASH: &[Index] = &[("hash ($C)", "$C = $V")];
const BRIN: &[Index] = &[("brin ($C) with (pages_per_range = <<1 | 4>>)", "$C <= $V")];
/// The extensions btree_gin and btree_gist.
const SCALAR: &[Index] = &[("gin ($C) with (fastupdate = <<on | off>>)", "$C > $V"), ("gist ($C)", "$C <= $V")];
const INTEGER: &[Index] = &[
    ("btree (($C % 7), id)", "$C % 7 = 3"),
    ("brin ($C int4_minmax_multi_ops (values_per_range = 8))", "$C > $V"),
    ("brin ($C int4_bloom_ops)", "$C = $V"),
];
const TEXT: &[Index] = &[
    ("btree (lower($C))", "lower($C) >= 'b'"),
    ("btree ($C text_pattern_ops)", "$C like 'a%'"),
    ("btree ($C collate oracle.swedish)", "$C collate oracle.swedish > 'zoo'"),
    ("spgist ($C)", "$C ~>=~ 'b'"),
    ("<<gin ($C gin_trgm_ops) | gist ($C gist_trgm_ops (siglen = 32))>>", "$C like '%ller%'"),
    ("gin (to_tsvector('english', $C))", "to_tsvector('english', $C) @@ 'item'"),
];
const LONG_TEXT: &[Index] = &[("btree (md5($C))", "md5($C) > '8'")];
const OVERLAP: &[Index] = &[("<<gist | spgist>> ($C)", "$C && $V")];
const GIST: &[Index] = &[("gist ($C)", "$C && $V")];
const CONTAINS: &[Index] = &[("gin ($C) with (fastupdate = <<on | off>>)", "$C @> $V")];
const PLAIN: &[&[Index]] = &[BTREE, HASH, BRIN, SCALAR];
/// For types with NaN or infinity, which btree_gist misplaces or refuses.
const UNBOUNDED: &[&[Index]] = &[BTREE, HASH, BRIN];
const ORDERED: &[&[Index]] = &[BTREE, HASH];

const fn of(sql: &'static str, value: &'static str, indexes: &'static [&'static [Index]]) -> Type {
    Type { sql, value, indexes }
}

pub(super) const TEXT_TYPE: Type = of("text", "oracle.word(n)", &[BTREE, HASH, BRIN, TEXT, TEXT]);
/// What a column of any type can be converted to. Its values may be too long for a B-tree.
pub(super) const LONG_TEXT_TYPE: Type = of(
    "text",
    "case n % 60 when 1 then oracle.noise(n, 150) when 2 then repeat('ab', 2000) else '' end",
    &[HASH, LONG_TEXT],
);

#[rustfmt::skip]
pub(super) const TYPES: &[Type] = &[
    TEXT_TYPE, TEXT_TYPE, TEXT_TYPE, LONG_TEXT_TYPE, LONG_TEXT_TYPE,
    of("text collate \"C\"", "oracle.word(n)", &[BTREE, TEXT]),
    of("text collate oracle.swedish", "oracle.word(n)", &[BTREE, HASH, BRIN]),
    of("text collate oracle.caseless", "oracle.word(n)", ORDERED),
    of("varchar(40)", "oracle.word(n)", ORDERED),
    of("character(30)", "oracle.word(n)", ORDERED),
    of("name", "oracle.word(n)", ORDERED),
    of("citext", "oracle.word(n)", ORDERED),
    of("\"char\"", "chr(33 + n % 90)", ORDERED),
    of("boolean", "n % 3 = 0", ORDERED),
    of("smallint", "n % 65536 - 32768", PLAIN),
    of("integer", "n * 37 % 1009", &[BTREE, HASH, INTEGER, INTEGER]),
    of("bigint", "9223372036854775807 - n", PLAIN),
    of("numeric", "case n % 9 when 0 then 'NaN' when 1 then '-Infinity' else n / 7.0 * 1e-30 end", UNBOUNDED),
    of("numeric(12, 3)", "n / 7.0", PLAIN),
    of("real", "case n % 9 when 0 then 'Infinity'::real when 1 then '-0' else n / 3.0 end", UNBOUNDED),
    of("double precision", "case n % 9 when 0 then 'NaN'::float8 when 1 then '5e-324' else sqrt(n) * 1e300 end", UNBOUNDED),
    of("money", "n / 3.0", &[BTREE, SCALAR]),
    of("bytea", "sha256(int4send(n)) || '\\x005c27'::bytea", PLAIN),
    of("bytea", "decode(oracle.noise(n, case n % 90 when 1 then 300 else 1 end), 'hex')", &[HASH]),
    of("date", "case n % 9 when 0 then 'infinity' else date '0001-01-01' + (n * 997 % 900000 - 9000) end", UNBOUNDED),
    of("time", "time '00:00' + n * interval '61.000001 s'", PLAIN),
    of("time with time zone", "timetz '00:00+05:45' + n * interval '1 min'", &[BTREE, HASH, BRIN]),
    of("timestamp(3)", "timestamp '1999-12-31' + n * interval '7 h 0.001 s'", PLAIN),
    of("timestamptz", "timestamptz '1880-03-04 00:00+00' + n % 900 * interval '99 days 0.000001 s'", PLAIN),
    of("interval", "make_interval(months => n % 14, days => -n, secs => n / 8.0)", PLAIN),
    of("uuid", "md5(n::text)", PLAIN),
    of("inet", "case n % 2 when 0 then inet '192.0.2.0/24' + n % 256 else inet '2001:db8::' + n end", &[BTREE, HASH, BRIN, &[("<<gist ($C inet_ops) | spgist ($C)>>", "$C && $V")]]),
    of("macaddr8", "left(md5(n::text), 16)", PLAIN),
    of("bit varying(40)", "n::bit(20)", &[BTREE, BRIN]),
    of("pg_lsn", "'0/0'::pg_lsn + n", &[BTREE, HASH, BRIN]),
    of("json", "format('{\"a\":  %s, \"a\": %s}', n, to_json(oracle.word(n)))", &[]),
    of("jsonb", "jsonb_build_object('n', n % 9, 'list', array[oracle.word(n), null])", &[BTREE, HASH, CONTAINS, &[("gin ($C jsonb_path_ops)", "$C @> '{\"n\": 3}'")]]),
    of("jsonpath", "format('$.a[%s] ? (@ > 1)', n)", &[]),
    of("xml", "xmlconcat(xmlelement(name a, n), xmlelement(name b, xmlattributes(n as c)))", &[]),
    of("tsvector", "setweight(to_tsvector('english', oracle.word(n) || ' fishes'), 'B')", &[BTREE, &[("<<gin | gist>> ($C)", "$C @@ 'item'")]]),
    of("tsquery", "format('fish:* & !n%s', n)", &[BTREE]),
    of("integer[]", "case n % 9 when 0 then '[-1:0][2:2]={{1},{NULL}}' else array[n % 5, n % 11] end", &[BTREE, HASH, CONTAINS]),
    of("text[]", "array[oracle.word(n), 'NULL', null, '']", &[BTREE, CONTAINS]),
    of("int4range", "int4range(n, n + n % 20)", &[BTREE, HASH, OVERLAP, &[("brin ($C)", "$C && $V")]]),
    of("tstzrange", "tstzrange(to_timestamp(n * 9000.0), null, '()')", &[OVERLAP]),
    of("nummultirange", "nummultirange(numrange(n, n + 1.5), numrange(n + 9, n + 11))", &[BTREE, GIST]),
    of("point", "point(n / 3.0, n % 17)", &[&[("<<gist ($C) | spgist ($C) | spgist ($C kd_point_ops)>>", "$C <@ box '(0,0),(40,9)'")]]),
    of("box", "box(point(n, n), point(n + 5, n + 0.1))", &[OVERLAP]),
    of("polygon", "polygon(5, circle(point(n, 0), 3))", &[OVERLAP]),
    of("circle", "circle(point(n, 1), n / 7.0)", &[GIST]),
    of("hstore", "hstore(array['k', oracle.word(n)], array[(n % 4)::text, null])", &[HASH, CONTAINS, &[("gist ($C)", "$C ? 'aa'")]]),
    of("ltree", "format('top.n%s.n%s', n % 4, n)", &[BTREE, &[("gist ($C)", "$C <@ 'top.n1'")]]),
    of("oracle.mood", "(enum_range(null::oracle.mood))[1 + n % 3]", ORDERED),
    of("oracle.pair", "row(n % 5, oracle.word(n))", &[BTREE]),
    of("oracle.positive", "n", ORDERED),
];

impl Type {
    /// A value of this type for the integer `n`.
    pub(super) fn value(&self) -> String {
        format!("({})::{}", self.value, self.sql.split(" collate").next().unwrap_or(self.sql))
    }

    /// An index on a column of this type and a condition that it can answer, unless the type has no index.
    pub(super) fn index(&self, column: &str, dice: &mut Dice) -> Option<(String, String)> {
        let family = (!self.indexes.is_empty()).then(|| dice.pick(self.indexes))?;
        let (definition, condition) = dice.pick(family);
        let value = format!("(select {} from (values ({})) as given (n))", self.value(), dice.number(2..=60));
        Some((definition.replace("$C", column), condition.replace("$C", column).replace("$V", &value)))
    }
}
