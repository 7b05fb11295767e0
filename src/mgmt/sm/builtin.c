/* SPDX-License-Identifier: BSD-2-Clause */
/* When the built-in SM runs and sweeps, and the MADs that it takes. */
#include "mgmt/sm/builtin.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "ib/smp.h"
#include "mgmt/sm/manager.h"

/* After a sweep that loss=SHARE has spoilt; OpenSM's time-out for an SMP. */
#define SWEEP_RETRY_TIME (200 * NS_PER_MS)

struct listener {
	struct builtin_sm *sm;
	struct mad_agent agent;
};

struct builtin_sm {
	struct mgmt *mgmt;
	bool running;
	struct subnet_manager *managers; /* by subnet index */
	uint32_t *positions;

	struct list due; /* the managers that have a sweep to make */
	struct timer sweep_timer;

	struct listener lid_routed;
	struct listener directed;
	struct listener administration;
};

static struct subnet_manager *manager_of(const struct builtin_sm *sm, const struct port *port)
{
	return port->subnet ? &sm->managers[port->subnet->index] : NULL;
}

/* The manager that @message is for. If there is none, the message has been refused. */
static struct subnet_manager *addressee(struct mad_agent *agent, const struct mad_message *message)
{
	struct builtin_sm *sm = container_of(agent, struct listener, agent)->sm;
	struct subnet_manager *manager = manager_of(sm, message->port);

	if (manager && manager->in_charge && manager->seat == message->port) {
		manager->activity++;
		return manager;
	}
	mad_refuse(sm->mgmt, message);
	return NULL;
}

void manager_write_sm_info(const struct subnet_manager *manager, uint8_t *data)
{
	mad_put(data, SM_INFO_GUID, manager->seat->guid);
	mad_put(data, SM_INFO_ACTIVITY, manager->activity);
	mad_put(data, SM_INFO_PRIORITY, 0);
	mad_put(data, SM_INFO_STATE, SM_STATE_MASTER);
}

static void receive_smp(struct mad_agent *agent, const struct mad_message *message)
{
	struct subnet_manager *manager = addressee(agent, message);
	union mad answer = *(const union mad *)message->data;
	uint8_t *data = answer.bytes + offsetof(struct umad_smp, data);
	uint16_t status = 0;

	if (!manager)
		return;
	if (answer.header.method == UMAD_METHOD_TRAP) {
		subscriptions_forward(manager, data);
	} else {
		/*
		 * It takes no orders from other SMs: it has stepped down before they can give any.
		 */
		if (answer.header.method == UMAD_METHOD_SET)
			status = UMAD_STATUS_INVALID_ATTR_VALUE;
		memset(data, 0, UMAD_LEN_SMP_DATA);
		manager_write_sm_info(manager, data);
	}
	mad_make_response(&answer.header, status);
	mad_send(agent, message->port, &message->sender, &answer, sizeof(answer));
}

static void receive_sa(struct mad_agent *agent, const struct mad_message *message)
{
	struct subnet_manager *manager = addressee(agent, message);

	if (manager)
		sa_serve(manager, message);
}

static void listen_for_smps(struct builtin_sm *sm, struct listener *listener, uint8_t mgmt_class)
{
	listener->sm = sm;
	listener->agent = (struct mad_agent){
		.mgmt_class = mgmt_class,
		.class_version = SMP_CLASS_VERSION,
		.is_sm = true,
		.receive = receive_smp,
	};
	mad_agent_take_method(&listener->agent, UMAD_METHOD_GET);
	mad_agent_take_method(&listener->agent, UMAD_METHOD_SET);
	mad_agent_take_method(&listener->agent, UMAD_METHOD_TRAP);
	mad_agent_register(sm->mgmt, &listener->agent);
}

static void listen_for_sa(struct builtin_sm *sm, struct listener *listener)
{
	listener->sm = sm;
	listener->agent = (struct mad_agent){
		.mgmt_class = UMAD_CLASS_SUBN_ADM,
		.class_version = UMAD_SA_CLASS_VERSION,
		.methods = { UINT64_MAX, UINT64_MAX },
		.rmpp = true,
		.is_sm = true,
		.receive = receive_sa,
	};
	mad_agent_register(sm->mgmt, &listener->agent);
}

static bool has_rival(const struct subnet_manager *manager)
{
	const struct managed_port *managed;

	list_for_each(managed, &manager->mgmt->managed_ports, link) {
		if (managed->runs_sm && managed->port->subnet == manager->subnet)
			return true;
	}
	return false;
}

static void sweep_what_is_due(struct timer *timer)
{
	struct builtin_sm *sm = container_of(timer, struct builtin_sm, sweep_timer);
	struct mgmt *mgmt = sm->mgmt;
	struct subnet_manager *manager;

	timer_stop(mgmt->timers, timer);
	if (random_chance(&mgmt->random, mgmt->sm_faults.loss)) {
		journal_add(mgmt->journal, JOURNAL_DROP, 0,
			    "a sweep of the built-in subnet manager failed: it has loss=%g",
			    mgmt->sm_faults.loss);
		timer_start(mgmt->timers, timer, SWEEP_RETRY_TIME + mgmt->sm_faults.delay);
		return;
	}
	while ((manager = list_first(&sm->due, struct subnet_manager, due_link))) {
		list_remove(&manager->due_link);
		if (!has_rival(manager))
			manager_sweep(manager);
	}
}

static void schedule(struct builtin_sm *sm, struct subnet_manager *manager)
{
	if (!sm->running || !manager)
		return;
	if (list_is_empty(&manager->due_link))
		list_append(&sm->due, &manager->due_link);
	if (!timer_is_running(&sm->sweep_timer))
		timer_start(sm->mgmt->timers, &sm->sweep_timer, sm->mgmt->sm_faults.delay);
}

void builtin_sm_settle(struct builtin_sm *sm)
{
	if (!list_is_empty(&sm->due) && !sm->mgmt->sm_faults.delay)
		sweep_what_is_due(&sm->sweep_timer);
}

void builtin_sm_reschedule(struct builtin_sm *sm)
{
	if (!list_is_empty(&sm->due))
		timer_start(sm->mgmt->timers, &sm->sweep_timer, sm->mgmt->sm_faults.delay);
	builtin_sm_settle(sm);
}

void builtin_sm_note_link(struct builtin_sm *sm, struct port *port)
{
	struct subnet_manager *manager = manager_of(sm, port);

	/* Without switches there is no other way to find the adapters, which may be new ones. */
	if (manager && !manager->switch_count && manager->seat->subnet != manager->subnet) {
		manager_step_down(manager);
		manager->seat = port;
	}
	schedule(sm, manager);
}

void builtin_sm_note_power(struct builtin_sm *sm, struct node *node)
{
	struct subnet_manager *manager = manager_of(sm, &node->ports[0]);

	if (node->kind == NODE_SWITCH && manager) {
		manager->tables_lost = true;
		schedule(sm, manager);
	}
}

void builtin_sm_note_rival(struct builtin_sm *sm, struct port *port)
{
	struct subnet_manager *manager = manager_of(sm, port);

	if (manager && manager->in_charge && has_rival(manager)) {
		journal_add(sm->mgmt->journal, JOURNAL_CHANGE, 0,
			    "the built-in subnet manager stands aside for the one on %s",
			    port_name(port).text);
		manager_step_down(manager);
	}
	schedule(sm, manager);
}

void builtin_sm_start(struct builtin_sm *sm)
{
	sm->running = true;
	for (size_t i = 0; i < sm->mgmt->fabric->subnet_count; i++)
		schedule(sm, &sm->managers[i]);
	builtin_sm_settle(sm);
}

void builtin_sm_stop(struct builtin_sm *sm)
{
	sm->running = false;
	timer_stop(sm->mgmt->timers, &sm->sweep_timer);
	for (size_t i = 0; i < sm->mgmt->fabric->subnet_count; i++) {
		list_remove(&sm->managers[i].due_link);
		manager_step_down(&sm->managers[i]);
	}
}

bool builtin_sm_is_running(const struct builtin_sm *sm)
{
	return sm->running;
}

static void init_manager(struct builtin_sm *sm, struct subnet *subnet)
{
	struct subnet_manager *manager = &sm->managers[subnet->index];

	manager->mgmt = sm->mgmt;
	manager->sa_agent = &sm->administration.agent;
	manager->subnet = subnet;
	manager->seat = subnet->first_port;
	manager->positions = sm->positions;
	list_init(&manager->due_link);
	list_init(&manager->groups);
	list_init(&manager->services);
	list_init(&manager->subscriptions);
}

static void add_switch(struct subnet_manager *manager, struct node *node)
{
	if (powerof2(manager->switch_count))
		manager->switches = xreallocarray(manager->switches, 2 * manager->switch_count + 1,
						  sizeof(*manager->switches));
	manager->switches[manager->switch_count++] = node;
}

struct builtin_sm *builtin_sm_create(struct mgmt *mgmt)
{
	struct builtin_sm *sm = xcalloc(1, sizeof(*sm));
	struct fabric *fabric = mgmt->fabric;

	sm->mgmt = mgmt;
	sm->managers = xcalloc(fabric->subnet_count + 1, sizeof(*sm->managers));
	sm->positions = xcalloc(fabric->ib_node_count + 1, sizeof(*sm->positions));
	sm->sweep_timer.expire = sweep_what_is_due;
	list_init(&sm->due);
	for (size_t i = 0; i < fabric->subnet_count; i++)
		init_manager(sm, &fabric->subnets[i]);
	for (size_t i = 0; i < fabric->ib_node_count; i++) {
		struct node *node = fabric->nodes[i];

		if (node->kind == NODE_SWITCH)
			add_switch(manager_of(sm, &node->ports[0]), node);
	}
	listen_for_smps(sm, &sm->lid_routed, UMAD_CLASS_SUBN_LID_ROUTED);
	listen_for_smps(sm, &sm->directed, UMAD_CLASS_SUBN_DIRECTED_ROUTE);
	listen_for_sa(sm, &sm->administration);
	return sm;
}

static void free_manager(struct subnet_manager *manager)
{
	struct sm_port *port;

	map_for_each(port, &manager->ports)
		free(port);
	map_clear(&manager->ports);
	free(manager->lid_owners);
	free(manager->reached);
	free(manager->switches);
}

void builtin_sm_destroy(struct builtin_sm *sm)
{
	builtin_sm_stop(sm);
	mad_agent_unregister(&sm->lid_routed.agent);
	mad_agent_unregister(&sm->directed.agent);
	mad_agent_unregister(&sm->administration.agent);
	for (size_t i = 0; i < sm->mgmt->fabric->subnet_count; i++)
		free_manager(&sm->managers[i]);
	free(sm->managers);
	free(sm->positions);
	free(sm);
}
