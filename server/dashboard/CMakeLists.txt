target_sources(tctune_server PRIVATE ../roofline.cc)
