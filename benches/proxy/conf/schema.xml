<?xml version="1.0" encoding="UTF-8"?>
<mycat:schema xmlns:mycat="http://io.mycat/">
	<schema name="{database}">
		<table name="sbtest1" primaryKey="id" dataNode="dn$0-3" rule="id-mod"/>
		<table name="inserted" primaryKey="id" dataNode="dn$0-3" rule="id-mod"/>
		<table name="orders,wide,blobs,large" primaryKey="id" dataNode="dn$0-3" rule="id-mod"/>
		<table name="devices" primaryKey="uuid" dataNode="dn$0-3" rule="uuid-murmur"/>
		<table name="split64" dataNode="dn0" subTables="split64_$0-63" rule="id-mod-64"/>
		<table name="split1024" dataNode="dn0" subTables="split1024_$0-1023" rule="id-mod-1024"/>
		<!-- A thousand tables that are never created, for the time to start. -->
		<table name="daily" nameSuffix="YYYYMMDD,2020,1,1,999" dataNode="dn$0-3" rule="id-mod"/>
	</schema>
	<dataNode name="dn0" dataHost="host" database="shard0"/>
	<dataNode name="dn1" dataHost="host" database="shard1"/>
	<dataNode name="dn2" dataHost="host" database="shard2"/>
	<dataNode name="dn3" dataHost="host" database="shard3"/>
	<dataHost name="host" maxCon="1000" minCon="10" balance="0" dbType="mysql" dbDriver="native">
		<heartbeat>select 1</heartbeat>
		<writeHost host="writer" url="127.0.0.1:{backend_port}" user="{user}" password="{password}"/>
	</dataHost>
</mycat:schema>
