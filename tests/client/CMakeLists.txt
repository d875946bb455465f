tctune_test(client_test
  SOURCES cli_text_test.cc client_test.cc files_test.cc
  LIBRARIES tctune_cli_text tctune_client)
