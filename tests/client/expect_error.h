#pragma once

#include <gmock/gmock.h>

#include "proto/error.h"

// Expects a statement to throw an Error whose message holds `text`.
#define EXPECT_ERROR(Error, statement, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text)))

#define EXPECT_BAD_INPUT(statement, text) EXPECT_ERROR(::tctune::InputError, statement, text)
