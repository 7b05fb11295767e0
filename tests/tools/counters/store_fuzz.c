/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A database whose row holds anything: it is loaded, counted on from, and exported. The layout of
 * the file is SQLite's to read, so the input gives the row's values.
 */
#include "counters/store.h"

#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "base/timer.h"
#include "counters/metrics.h"
#include "fuzz/fuzz.h"
#include "unit/unit.h"

#define MAX_CHANGES 16
#define MAX_TEXT 32

enum value_kind {
	VALUE_SMALL,
	VALUE_LARGE,
	VALUE_REAL,
	VALUE_TEXT,
	VALUE_KINDS,
};

static char path[] = P_tmpdir "/softib-fuzz-XXXXXX";
static sqlite3 *database;
static sqlite3_stmt *insert;

static void remove_database(void)
{
	sqlite3_finalize(insert);
	sqlite3_close(database);
	unlink(path);
}

static void create_database(void)
{
	struct ledger ledger = { 0 };
	struct text sql = { 0 };
	struct store *store;
	sqlite3_stmt *rows;

	close(mkstemp(path));
	atexit(remove_database);
	assert_int_equal(store_open(&store, path, &ledger, NULL), 0);
	store_close(store);

	assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
	assert_false(sqlite3_exec(database, "PRAGMA synchronous = OFF", NULL, NULL, NULL));
	assert_false(sqlite3_prepare_v2(database, "SELECT * FROM ports", -1, &rows, NULL));
	text_printf(&sql, "INSERT INTO ports VALUES (?");
	for (int i = 1; i < sqlite3_column_count(rows); i++)
		text_printf(&sql, ",?");
	text_printf(&sql, ")");
	assert_false(sqlite3_prepare_v2(database, sql.data, -1, &insert, NULL));
	sqlite3_finalize(rows);
	text_clear(&sql);
}

static void bind_value(struct input *input, int column)
{
	const enum value_kind kind = input_byte(input) % VALUE_KINDS;
	int64_t number = 0;

	if (kind == VALUE_TEXT) {
		const struct input text = input_part(input, input_byte(input) % MAX_TEXT);

		sqlite3_bind_text(insert, column, (const char *)text.data, (int)text.size,
				  SQLITE_TRANSIENT);
		return;
	}
	input_take(input, &number, kind == VALUE_SMALL ? 1 : sizeof(number));
	if (kind == VALUE_REAL)
		sqlite3_bind_double(insert, column, (double)number * (double)number);
	else
		sqlite3_bind_int64(insert, column, kind == VALUE_SMALL ? (int8_t)number : number);
}

static void replace_row(struct input *input)
{
	const int columns = sqlite3_bind_parameter_count(insert);

	assert_false(sqlite3_exec(database, "DELETE FROM ports", NULL, NULL, NULL));
	for (int column = 1; column <= columns; column++)
		sqlite3_bind_int(insert, column, 0);
	for (int left = input_byte(input) % MAX_CHANGES; left; left--)
		bind_value(input, 1 + input_byte(input) % columns);
	assert_int_equal(sqlite3_step(insert), SQLITE_DONE);
	sqlite3_reset(insert);
}

static void count_on(struct port_record *record, struct input *input, uint64_t now)
{
	struct reading reading = {
		.source = { record->guid, record->port },
		.values.present = PMA_BIT(PMA_COUNTER_COUNT) - 1,
		.line_rate = input_byte(input) * NS_PER_SECOND,
		.asked_at = now,
		.answered_at = now,
	};

	for (unsigned int counter = 0; counter < PMA_COUNTER_COUNT; counter++)
		reading.values.value[counter] = MIN(input_byte(input), pma_ceiling(counter, false));
	account_take(&record->account, &reading);
	record->label = (struct port_label){
		.name = { "node", record->sysfs_device, record->guid, record->port },
		.description = "",
		.kind = NODE_ADAPTER,
	};
}

static void export(struct ledger *ledger, uint64_t now)
{
	struct report *report = report_make(ledger, now, now);
	struct text text = { 0 };
	struct metrics metrics;

	metrics_begin(&metrics, report);
	while (metrics_next(&metrics, &text))
		continue;
	assert_null(strpbrk(text_string(&text), "\033\r"));
	metrics_end(&metrics);
	text_clear(&text);
	report_release(report);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct ledger ledger = { 0 };
	struct port_record *record;
	struct store *store;
	uint64_t now;

	if (!database)
		create_database();
	replace_row(&input);
	assert_int_equal(store_open(&store, path, &ledger, NULL), 0);
	record = map_next(&ledger.records, &(size_t){ 0 });
	now = ledger_time(monotonic_now());
	count_on(record, &input, now);
	ledger_list(&ledger, &record, 1, now);
	export(&ledger, now);
	store_close(store);
	ledger_clear(&ledger);
	return 0;
}
