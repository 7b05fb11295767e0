/* SPDX-License-Identifier: BSD-2-Clause */
/* What MPI, UCX and NCCL are told, in the environment or else in their files. */
#pragma once

#include "doctor/local/machine.h"
#include "doctor/problems.h"

#define SETTING_SIZE 4096

struct setting {
	const char *name; /* as a variable */
	char value[SETTING_SIZE];
	char origin[ATTRIBUTE_SIZE * 2]; /* "" for the environment, else " in FILE" */
};

/* False if @name is not set, or is empty. */
bool setting_find(const struct machine *machine, const char *name, struct setting *setting);

/* A finding whose place is the setting, with its value and its file. */
struct finding *problem_at_setting(struct findings *findings, enum problem problem,
				   const struct machine *machine, const struct setting *setting);

bool settings_choose_gid(const struct machine *machine);

/* Whether they lead a job away from the P_Key at index 0. */
bool settings_choose_pkey(const struct machine *machine);

/* NULL if the settings already keep a job within each rail. The caller adds the evidence. */
struct finding *report_rails_apart(const struct machine *machine, struct findings *findings);

/* These word a fix in each library's terms. */
void advise_gid(struct finding *finding, unsigned int index);
void advise_pkey(struct finding *finding, uint16_t pkey, unsigned int index);
