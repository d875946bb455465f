tctune_test(proto_test SOURCES proto_test.cc LIBRARIES tctune_proto)
