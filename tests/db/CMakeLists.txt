tctune_test(db_test SOURCES database_test.cc store_test.cc LIBRARIES tctune_db)
