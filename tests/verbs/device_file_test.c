/* SPDX-License-Identifier: BSD-2-Clause */
/* Device files as descriptors: flags, waiting, signals, copies, limits and bad pointers. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <arpa/inet.h>
#include <cmocka.h>

#include "fixture/fixture.h"

#define RDMA_CM "/dev/infiniband/rdma_cm"
#define ISSM "/dev/infiniband/issm0"
#define SIGNALS_BEFORE_EVENT 3

struct command {
	struct rdma_ucm_cmd_hdr header;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_get_event get_event;
	};
};

static int channel;
static uint32_t channel_id;
static volatile sig_atomic_t signals_seen;

/* 0, or the errno. */
static int issue(int fd, struct command command)
{
	command.header.in = sizeof(command) - sizeof(command.header);
	return write(fd, &command, sizeof(command)) == sizeof(command) ? 0 : errno;
}

static int create_id(int fd, uint32_t *id)
{
	struct command command = { .header = { RDMA_USER_CM_CMD_CREATE_ID, .out = sizeof(*id) } };

	command.create.response = (uintptr_t)id;
	command.create.ps = RDMA_PS_TCP;
	command.create.uid = 1; /* an id with none gets no events */
	return issue(fd, command);
}

static int cause_event(int fd)
{
	struct sockaddr_in loopback = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct command command = { .header = { .cmd = RDMA_USER_CM_CMD_RESOLVE_IP } };

	command.resolve.id = channel_id;
	command.resolve.timeout_ms = 1000;
	memcpy(&command.resolve.dst_addr, &loopback, sizeof(loopback));
	return issue(fd, command);
}

static int get_event(int fd)
{
	static struct rdma_ucm_event_resp event;
	struct command command = { .header = { RDMA_USER_CM_CMD_GET_EVENT, .out = sizeof(event) } };

	command.get_event.response = (uintptr_t)&event;
	return issue(fd, command);
}

static int open_channel(void **state)
{
	channel = open(RDMA_CM, O_RDWR);
	return channel < 0 || create_id(channel, &channel_id) ? -1 : 0;
}

static int close_channel(void **state)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	return close(channel);
}

static void it_is_a_character_device_that_honours_the_flags_of_open(void **state)
{
	int other = open(RDMA_CM, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	struct stat by_name, by_fd;

	assert_int_equal(stat(RDMA_CM, &by_name), 0);
	assert_int_equal(fstat(channel, &by_fd), 0);
	assert_true(S_ISCHR(by_fd.st_mode));
	assert_int_equal(by_fd.st_rdev, by_name.st_rdev);
	assert_int_equal(fcntl(channel, F_GETFD), 0);
	assert_int_equal(fcntl(other, F_GETFD), FD_CLOEXEC);
	assert_int_equal(get_event(other), EAGAIN);
	close(other);
}

static void a_copy_is_the_same_file_and_is_readable_while_an_event_waits(void **state)
{
	struct pollfd copy = { .fd = fcntl(channel, F_DUPFD, 100), .events = POLLIN };

	assert_int_equal(poll(&copy, 1, 0), 0);
	assert_int_equal(cause_event(channel), 0);
	assert_int_equal(poll(&copy, 1, -1), 1);
	assert_int_equal(get_event(copy.fd), 0);
	assert_int_equal(poll(&copy, 1, 0), 0);
	close(copy.fd);
}

static void count_signal(int number)
{
	int saved_errno = errno;

	if (++signals_seen == SIGNALS_BEFORE_EVENT)
		cause_event(channel);
	errno = saved_errno;
}

static void ignore_signal(int number)
{
}

static void start_signals(void (*handler)(int number), int flags)
{
	const struct timeval period = { .tv_usec = 2000 };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ period, period }, NULL);
}

static void a_signal_interrupts_a_wait(void **state)
{
	start_signals(ignore_signal, 0);
	assert_int_equal(get_event(channel), EINTR);
}

static void a_wait_restarts_if_asked_and_a_handler_may_make_calls(void **state)
{
	start_signals(count_signal, SA_RESTART);
	assert_int_equal(get_event(channel), 0);
	assert_true(signals_seen >= SIGNALS_BEFORE_EVENT);
}

static void *wait_for_event(void *unused)
{
	return get_event(channel) ? NULL : &channel;
}

static void a_waiting_thread_holds_nobody_up(void **state)
{
	pthread_t thread;
	void *result;

	assert_int_equal(pthread_create(&thread, NULL, wait_for_event, NULL), 0);
	for (int i = 0; i < 100; i++)
		assert_int_equal(create_id(channel, &channel_id), 0);
	assert_int_equal(cause_event(channel), 0);
	pthread_join(thread, &result);
	assert_ptr_equal(result, &channel);
}

static _Atomic pid_t waiter;

static void *name_self_and_wait(void *unused)
{
	waiter = gettid();
	return wait_for_event(NULL);
}

/* Whether the waiter sleeps in the system call @number. It must not have ended. */
static bool waiter_sleeps_in(long number)
{
	char path[64], text[32] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", waiter);
	file = fopen(path, "r");
	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	return isdigit(text[0]) && strtol(text, NULL, 10) == number;
}

static void await_waiter_in(long number)
{
	struct patience patience = { 0 };

	while (!waiter || !waiter_sleeps_in(number))
		assert_true(keep_waiting(&patience));
}

/* With the daemon stopped, the thread gets as far as asking it for an event. */
static pthread_t start_waiter(void)
{
	pthread_t thread;

	waiter = 0;
	assert_int_equal(pthread_create(&thread, NULL, name_self_and_wait, NULL), 0);
	await_waiter_in(SYS_recvmsg);
	return thread;
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < FD_SETSIZE; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static void a_wait_outlasts_the_closing_of_its_file(void **state)
{
	int descriptors = count_descriptors();
	pid_t daemon = stop_daemon();
	pthread_t thread = start_waiter();
	void *result;

	syscall(SYS_close, channel);
	kill(daemon, SIGCONT);
	await_waiter_in(SYS_read);

	pthread_cancel(thread);
	pthread_join(thread, &result);
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_int_equal(open_channel(state), 0);
	assert_int_equal(count_descriptors(), descriptors);
}

static void a_wait_leaves_alone_the_next_file_to_have_its_number(void **state)
{
	pid_t daemon = stop_daemon();
	int copy = dup(channel), ends[2];
	pthread_t thread;
	void *result;
	char byte;

	assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
	assert_int_equal(write(ends[1], "x", 1), 1);
	thread = start_waiter();
	dup2(ends[0], channel);
	kill(daemon, SIGCONT);
	await_waiter_in(SYS_read);

	assert_int_equal(cause_event(copy), 0);
	pthread_join(thread, &result);
	assert_ptr_equal(result, &channel);
	assert_int_equal(read(channel, &byte, 1), 1);
	close(ends[0]);
	close(ends[1]);
	close(copy);
}

static void a_bad_pointer_is_a_fault_and_no_more(void **state)
{
	void *page = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(create_id(channel, page), EFAULT);
	assert_int_equal(create_id(channel, &channel_id), 0);
	munmap(page, getpagesize());
}

static void a_file_is_released_by_the_time_that_close_returns(void **state)
{
	for (int i = 0; i < 20; i++) {
		int fd = open(ISSM, O_RDWR | O_NONBLOCK);

		assert_true(fd >= 0);
		assert_int_equal(open(ISSM, O_RDWR | O_NONBLOCK), -1);
		assert_int_equal(errno, EAGAIN);
		close(fd);
	}
}

static void check_in_child(bool (*holds)(void))
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(create_id(channel, &channel_id) || !holds());
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static bool works_with_every_number_taken_over(void)
{
	int limit = sysconf(_SC_OPEN_MAX);

	for (int fd = channel + 1; fd < FD_SETSIZE - 8 && fd < limit - 8; fd++)
		if (dup2(STDERR_FILENO, fd) != fd)
			return false;
	return create_id(channel, &channel_id) == 0;
}

static void a_program_may_take_over_any_descriptor(void **state)
{
	check_in_child(works_with_every_number_taken_over);
}

static bool fails_cleanly_at_the_limit(void)
{
	const struct rlimit few = { channel + 8, channel + 8 };

	setrlimit(RLIMIT_NOFILE, &few);
	while (open(RDMA_CM, O_RDWR) >= 0)
		continue;
	return errno == EMFILE && create_id(channel, &channel_id) == 0;
}

static void running_out_of_descriptors_is_an_error_and_no_more(void **state)
{
	check_in_child(fails_cleanly_at_the_limit);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_channel, close_channel)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(it_is_a_character_device_that_honours_the_flags_of_open),
		TEST(a_copy_is_the_same_file_and_is_readable_while_an_event_waits),
		TEST(a_signal_interrupts_a_wait),
		TEST(a_wait_restarts_if_asked_and_a_handler_may_make_calls),
		TEST(a_waiting_thread_holds_nobody_up),
		TEST(a_wait_outlasts_the_closing_of_its_file),
		TEST(a_wait_leaves_alone_the_next_file_to_have_its_number),
		TEST(a_bad_pointer_is_a_fault_and_no_more),
		TEST(a_file_is_released_by_the_time_that_close_returns),
		TEST(a_program_may_take_over_any_descriptor),
		TEST(running_out_of_descriptors_is_an_error_and_no_more),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
