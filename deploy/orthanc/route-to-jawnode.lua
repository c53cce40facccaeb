-- Forwards each stable study's new images to the modality "jawnode".
-- Results make the study stable again, so whatever was forwarded is marked and never sent twice.

function OnStableStudy(studyId)
  local fresh = {}
  for _, instance in pairs(ParseJson(RestApiGet('/studies/' .. studyId .. '/instances'))) do
    local metadata = ParseJson(RestApiGet('/instances/' .. instance['ID'] .. '/metadata?expand'))
    if metadata['RemoteAET'] ~= 'JAWNODE' and metadata['Routed'] == nil then
      table.insert(fresh, instance['ID'])
    end
  end
  if #fresh == 0 then
    return
  end

  if RestApiPost('/modalities/jawnode/store', DumpJson(fresh, true)) == nil then
    print('jawnode did not take study ' .. studyId .. '; send it again once the node is up')
    return
  end
  for _, id in pairs(fresh) do
    RestApiPut('/instances/' .. id .. '/metadata/Routed', '1')
  end
end
