module github.com/oncebox/oncebox/bench/dbos

go 1.26.8

require github.com/oncebox/oncebox v0.0.0

require github.com/dbos-inc/dbos-transact-golang v1.9.0 // indirect

replace github.com/oncebox/oncebox => ../..
