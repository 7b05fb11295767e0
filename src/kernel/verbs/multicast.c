/* SPDX-License-Identifier: BSD-2-Clause */
/* Which QPs of an adapter are attached to which multicast groups. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "kernel/verbs/internal.h"

/* Linux counts an attachment for each LID, on RoCE too. The QP gets one copy of a packet. */
struct member {
	struct qp *qp;
	struct port *port; /* that joined the Ethernet group for it */
	unsigned int lid_count;
	uint16_t *lids;
};

struct group {
	struct list link;
	union ibv_gid gid;
	unsigned int count;
	struct member *members;
};

static struct group *find_group(struct hca *hca, const void *gid)
{
	struct group *group;

	list_for_each(group, &hca->groups, link)
		if (!memcmp(&group->gid, gid, sizeof(group->gid)))
			return group;
	return NULL;
}

static struct member *find_member(const struct group *group, const struct qp *qp)
{
	for (unsigned int i = 0; group && i < group->count; i++)
		if (group->members[i].qp == qp)
			return &group->members[i];
	return NULL;
}

static uint16_t *find_lid(const struct member *member, uint16_t lid)
{
	for (unsigned int i = 0; i < member->lid_count; i++)
		if (member->lids[i] == lid)
			return &member->lids[i];
	return NULL;
}

/* Like ConnectX, this goes by the GID alone. */
void multicast_visit(struct hca *hca, const struct ib_packet *packet,
		     void (*visit)(struct qp *qp, void *context), void *context)
{
	struct group *group = find_group(hca, &packet->address.dgid);

	for (unsigned int i = 0; group && i < group->count; i++)
		visit(group->members[i].qp, context);
}

static int check_attach(const struct qp *qp, const struct group *group, const union ibv_gid *gid,
			uint16_t lid, struct error *why)
{
	if (qp->transport.type != IBV_QPT_UD)
		return error_set(why, -EINVAL, "only a UD QP can be attached to a group");
	if (!ib_gid_is_multicast(gid))
		return error_set(why, -EINVAL, "the GID is not a multicast address");
	if (!qp->hca->node->is_ethernet &&
	    (lid < IB_MULTICAST_LID_BASE || lid == IB_PERMISSIVE_LID))
		return error_set(why, -EINVAL, "LID %#x is not a multicast LID", lid);
	if (!group && qp->hca->group_count == ADAPTER_MAX_MULTICAST_GROUPS)
		return error_set(why, -ENOMEM,
				 "the adapter has as many groups as its max_mcast_grp, %d",
				 ADAPTER_MAX_MULTICAST_GROUPS);
	if (group && group->count == ADAPTER_MAX_GROUP_MEMBERS && !find_member(group, qp))
		return error_set(why, -ENOMEM,
				 "the group has as many QPs as max_mcast_qp_attach, %d",
				 ADAPTER_MAX_GROUP_MEMBERS);
	return 0;
}

/* @group is NULL if the adapter has no other member. */
static struct member *add_member(struct group *group, struct qp *qp, const union ibv_gid *gid)
{
	struct hca *hca = qp->hca;

	if (!group) {
		group = xcalloc(1, sizeof(*group));
		group->gid = *gid;
		list_append(&hca->groups, &group->link);
		hca->group_count++;
	}
	qp->group_count++;
	if (hca->node->is_ethernet)
		fabric_join_ethernet_group(qp->verbs->kernel->fabric, qp_port(qp), gid);
	group->members = xreallocarray(group->members, group->count + 1, sizeof(*group->members));
	group->members[group->count] = (struct member){ qp, qp_port(qp) };
	return &group->members[group->count++];
}

int command_attach_multicast(struct command *command)
{
	const struct ib_uverbs_attach_mcast *request = command->request;
	struct qp *qp = command_qp(command, request->qp_handle);
	struct group *group = find_group(command->context->hca, request->gid);
	struct member *member;
	union ibv_gid gid;
	int result;

	memcpy(&gid, request->gid, sizeof(gid));
	result = qp ? check_attach(qp, group, &gid, request->mlid, command->why) : -EINVAL;
	if (result)
		return result;

	member = find_member(group, qp) ?: add_member(group, qp, &gid);
	if (!find_lid(member, request->mlid)) {
		member->lids =
			xreallocarray(member->lids, member->lid_count + 1, sizeof(*member->lids));
		member->lids[member->lid_count++] = request->mlid;
	}
	return 0;
}

static void detach(struct group *group, struct member *member)
{
	struct qp *qp = member->qp;

	if (qp->hca->node->is_ethernet)
		fabric_leave_ethernet_group(qp->verbs->kernel->fabric, member->port, &group->gid);
	qp->group_count--;
	free(member->lids);
	*member = group->members[--group->count];
	if (group->count)
		return;
	qp->hca->group_count--;
	list_remove(&group->link);
	free(group->members);
	free(group);
}

int command_detach_multicast(struct command *command)
{
	const struct ib_uverbs_detach_mcast *request = command->request;
	struct qp *qp = command_qp(command, request->qp_handle);
	struct group *group = find_group(command->context->hca, request->gid);
	struct member *member = find_member(group, qp);
	uint16_t *lid;

	if (!qp)
		return -EINVAL;
	if (!member)
		return error_set(command->why, -EINVAL, "qp %#x is not attached to that group",
				 qp->transport.qpn);
	lid = find_lid(member, request->mlid);
	if (!lid)
		return error_set(command->why, -EINVAL,
				 "qp %#x was attached to that group with LID %#x, not LID %#x",
				 qp->transport.qpn, member->lids[0], request->mlid);

	*lid = member->lids[--member->lid_count];
	if (!member->lid_count)
		detach(group, member);
	return 0;
}

void multicast_detach_all(struct qp *qp)
{
	struct group *following;
	struct group *group;

	if (!qp->group_count)
		return;
	list_for_each_safe(group, following, &qp->hca->groups, link) {
		struct member *member = find_member(group, qp);

		if (member)
			detach(group, member);
	}
}
