"""The files of bellman: .params, .vk and assignments."""
