/* A private daemon and a client of it for each test. */
#pragma once

#include "tests/support/fixture.h"
#include "tests/support/suite.h"

extern heapd_client *client;

void fixture_setup(void);
void fixture_teardown(void);
